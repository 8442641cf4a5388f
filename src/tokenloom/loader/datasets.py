"""A loader's rows as a `datasets` object, for trainers that do their own batching."""

from __future__ import annotations

from collections.abc import Callable, Iterator
from functools import partial
from itertools import groupby
from operator import itemgetter
from typing import Any

import numpy as np
import pyarrow as pa

from tokenloom.core.arrays import Array, Ragged
from tokenloom.core.errors import UsageError
from tokenloom.core.examples import list_column
from tokenloom.core.extras import require
from tokenloom.training.batch import Batch
from tokenloom.training.objectives.tokens import NextToken

_COLUMNS = "input_ids", "labels", "seq_lengths"
_LAYOUT = {"input_ids", "labels", "position_ids", "attention_mask", "use_cache"}
_ROWS_A_CHUNK = 1024


def as_dataset(batches: Callable[[], Iterator[Batch]], *, streaming: bool) -> Any:
    """`batches` gives every row that the dataset is to have, in NumPy arrays."""
    datasets = require("datasets", "datasets", "to_dataset")
    _refuse_what_would_be_lost(next(batches()))
    if streaming:
        features = datasets.Features(
            dict.fromkeys(_COLUMNS, datasets.List(datasets.Value("int32")))
        )
        return datasets.IterableDataset.from_generator(partial(_rows, batches), features)
    numbered = groupby(enumerate(_rows(batches)), lambda pair: pair[0] // _ROWS_A_CHUNK)
    chunks = [_as_arrow([row for _, row in chunk]) for _, chunk in numbered]
    return datasets.Dataset(pa.Table.from_batches(chunks))


def _rows(batches: Callable[[], Iterator[Batch]]) -> Iterator[dict[str, Array]]:
    """Each row without its padding. `seq_lengths` are those of the examples in it."""
    for batch in batches():
        for row, places in groupby(batch.places, itemgetter(0)):
            lengths = np.array([length for _, _, length in places])
            own = (batch[name][row, : lengths.sum()] for name in ("input_ids", "labels"))
            values = (each.astype(np.int32) for each in (*own, lengths))
            yield dict(zip(_COLUMNS, values, strict=True))


def _as_arrow(rows: list[dict[str, Array]]) -> pa.RecordBatch:
    columns = (Ragged.from_arrays([row[name] for row in rows]) for name in _COLUMNS)
    return pa.record_batch([list_column(each.values, each) for each in columns], list(_COLUMNS))


def _refuse_what_would_be_lost(batch: Batch) -> None:
    if type(batch.criterion) is not NextToken:
        raise UsageError(
            "to_dataset is for next-token training, and any other trainer would take these rows "
            "for that. Iterate the loader itself, or use tokenloom.export."
        )
    if batch.branches:
        raise UsageError('No other trainer can run a tree. Load with batching="pack".')
    if others := sorted(batch.keys() - _LAYOUT - batch.varlen.keys()):
        raise UsageError(
            f"Another trainer would train without these batches' {', '.join(others)}. "
            "Use LoaderTrainer."
        )
