"""A store of pairs as the columns that TRL's `RewardTrainer` takes."""

from collections.abc import Iterator

import numpy as np
import pyarrow as pa

from tokenloom.core.examples import list_column
from tokenloom.store.store import Store
from tokenloom.tasks.preference.objectives.sides import require_pairs


def reward_batches(store: Store) -> tuple[pa.Schema, Iterator[pa.RecordBatch]]:
    require_pairs(store, "An export", "For KTOTrainer, use convert --to trl.")
    kinds = dict.fromkeys(("chosen_ids", "rejected_ids"), pa.list_(pa.int32()))
    if store.column("margin").null_count < len(store):
        kinds["margin"] = pa.float32()
    return (schema := pa.schema(kinds)), _batches(store, schema)


def _batches(store: Store, schema: pa.Schema) -> Iterator[pa.RecordBatch]:
    for examples in filter(len, store.by_shard()):
        # A side's last example has its whole conversation.
        sides = examples.columns["side"].to_numpy(zero_copy_only=False)
        lasts = np.flatnonzero(np.append(sides[1:] != sides[:-1], True))
        ids = examples.ids.take(lasts[::2]), examples.ids.take(lasts[1::2])
        columns = [list_column(each.values.astype(np.int32), each) for each in ids]
        columns.append(examples.columns["margin"].take(lasts[::2]).fill_null(0))
        yield pa.record_batch(columns[: len(schema)], schema)
