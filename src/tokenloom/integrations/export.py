"""`export`: a store's tokens in another trainer's format."""

from __future__ import annotations

import os
from collections.abc import Iterator
from pathlib import Path

import numpy as np
import pyarrow as pa

from tokenloom.errors import UsageError
from tokenloom.examples import IGNORE
from tokenloom.options import check_names
from tokenloom.store.shard import to_arrow
from tokenloom.store.store import Store
from tokenloom.store.writing import replacing

_SCHEMA = pa.schema({"input_ids": pa.list_(pa.int32()), "labels": pa.list_(pa.int32())})


def export(
    store: Store | str | os.PathLike[str], *, to: str, out: str | os.PathLike[str]
) -> dict[str, int]:
    """Write `input_ids` and unshifted `labels`, which TRL and Axolotl take as they are."""
    check_names([to], ["parquet"], "format")
    store, path = store if isinstance(store, Store) else Store(store), Path(out).expanduser()
    if store.task == "speech":
        raise UsageError("Parquet would hold the slots without their audio. Use the loader.")
    sources = {shard.source for shard in store.manifest.shards if os.path.exists(shard.source)}
    if store.path.resolve() in path.resolve().parents or (
        path.exists() and any(map(path.samefile, sources))
    ):
        raise UsageError(f"{out} is inside the store or one of its inputs. Choose another path.")

    import pyarrow.parquet as pq

    with (
        replacing(path) as partial,
        pq.ParquetWriter(partial, _SCHEMA, compression="zstd") as writer,
    ):
        for batch in _batches(store):
            writer.write_batch(batch)
    return {name: store.summary[name] for name in ("examples", "tokens", "targets")}


def _batches(store: Store) -> Iterator[pa.RecordBatch]:
    for examples in store.by_shard():
        offsets = to_arrow(examples.ids.offsets.astype(np.int32))
        ids = examples.ids.values.astype(np.int32)
        labels = examples.columns.get("labels")
        if labels is None:
            labels = pa.ListArray.from_arrays(
                offsets, to_arrow(np.where(examples.mask, ids, np.int32(IGNORE)))
            )
        lists = [
            pa.ListArray.from_arrays(offsets, to_arrow(ids)),
            labels.cast(_SCHEMA.field("labels").type),
        ]
        yield pa.RecordBatch.from_arrays(lists, schema=_SCHEMA)
