"""`export`: a store's tokens in another trainer's format."""

from __future__ import annotations

import os
from collections.abc import Iterator
from pathlib import Path

import numpy as np
import pyarrow as pa

from tokenloom.building.source_files import refuse_as_output
from tokenloom.core.errors import UsageError
from tokenloom.core.examples import IGNORE
from tokenloom.core.extras import require
from tokenloom.core.kept import headings
from tokenloom.core.options import check_names
from tokenloom.integrations.megatron import paths_for, write_megatron
from tokenloom.store.files import local_path, new_folder, replacing
from tokenloom.store.shard import to_arrow
from tokenloom.store.store import Store


def export(
    store: Store | str | os.PathLike[str], *, to: str, out: str | os.PathLike[str]
) -> dict[str, int]:
    """Write `input_ids` and unshifted `labels`, which TRL and Axolotl take as they are.

    Args:
        store: A store or a view, or its path.
        to: "parquet" is a file, and "datasets" a folder for `load_from_disk`. "megatron" is
            `OUT.bin` and `OUT.idx`, which hold no labels. It warns if that matters.
        out: The path to write.

    Returns:
        Counts of what was written.

    Examples:
        >>> counts = tokenloom.export("chats.store", to="parquet", out="chats.parquet")
    """
    writers = {"parquet": _parquet, "datasets": _datasets, "megatron": write_megatron}
    check_names([to], writers, "format")
    store, path = store if isinstance(store, Store) else Store(store), local_path(out)
    for field in store.schema.at("span"):
        raise UsageError(
            f"{to.title()} would hold the slots without their {field.name}. Use the loader."
        )
    for file in paths_for(path) if to == "megatron" else [path]:
        refuse_as_output(store, file)
    writers[to](store, path)
    return {name: store.summary[name] for name in ("examples", "tokens", "targets")}


def _parquet(store: Store, path: Path) -> None:
    import pyarrow.parquet as pq

    schema, batches = _contents(store)
    with (
        replacing(path) as partial,
        pq.ParquetWriter(partial, schema, compression="zstd") as writer,
    ):
        for batch in batches:
            writer.write_batch(batch)


def _datasets(store: Store, path: Path) -> None:
    datasets = require("datasets", "datasets", "--to datasets")
    schema, batches = _contents(store)
    with new_folder(path) as partial:
        with pa.ipc.new_stream(whole := str(partial / "whole.arrow"), schema) as writer:
            for batch in batches:
                writer.write_batch(batch)
        datasets.Dataset.from_file(whole).save_to_disk(partial / "saved")
        os.unlink(whole)
        for file in list((partial / "saved").iterdir()):
            file.rename(partial / file.name)
        (partial / "saved").rmdir()


def _contents(store: Store) -> tuple[pa.Schema, Iterator[pa.RecordBatch]]:
    """With the kept columns after the task's own."""
    exported = store.spec.exported
    own, batches = exported(store) if exported else (_schema(store), _batches(store))
    rows = store.group_offsets[:-1] if store.schema.with_role("side") else np.arange(len(store))
    named = headings(store.kept, own.names).items()
    kept = pa.table({heading: store.kept_column(name).take(rows) for name, heading in named})
    schema = pa.schema([*own, *kept.schema])

    def widened() -> Iterator[pa.RecordBatch]:
        first = 0
        for batch in batches:
            more = [column.slice(first, len(batch)).combine_chunks() for column in kept.columns]
            yield pa.record_batch([*batch.columns, *more], schema)
            first += len(batch)

    return schema, widened()


def _schema(store: Store) -> pa.Schema:
    """The ids, the labels, and every other field that a batch would have."""
    kinds = dict.fromkeys(("input_ids", "labels"), pa.list_(pa.int32()))
    for field in store.schema:
        if field.is_in_batches:
            kind = pa.from_numpy_dtype(field.batch_type.replace("int64", "int32"))
            name = "labels" if field.role == "labels" else field.name
            kinds[name] = pa.list_(kind) if field.is_list else kind
    return pa.schema(kinds)


def _batches(store: Store) -> Iterator[pa.RecordBatch]:
    schema = _schema(store)
    for examples in store.by_shard():
        offsets = to_arrow(examples.ids.offsets.astype(np.int32))
        ids = examples.ids.values.astype(np.int32)
        columns = {
            **examples.columns,
            "input_ids": pa.ListArray.from_arrays(offsets, to_arrow(ids)),
        }
        if labels := store.schema.labels:
            columns["labels"] = columns[labels.name]
        else:
            own = np.where(examples.mask, ids, np.int32(IGNORE))
            columns["labels"] = pa.ListArray.from_arrays(offsets, to_arrow(own))
        yield pa.record_batch([columns[each.name].cast(each.type) for each in schema], schema)
