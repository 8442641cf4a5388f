"""Where each example's tokens lie in a batch, whatever its layout.

A *path* has an example's places in the batch's arrays, with their rows taken end to end.
"""

from __future__ import annotations

from typing import Any, NamedTuple

import numpy as np

from tokenloom.core.arrays import Array, Ragged, offsets_of, ranges
from tokenloom.core.examples import IGNORE


class Branches(NamedTuple):
    """Of a tree. `labelled` runs beside `paths.values`, since a shared token may be a label in one
    example and context in another."""

    paths: Ragged
    labelled: Array


def on_host(values: Any) -> Array:
    return np.asarray(values if isinstance(values, np.ndarray) else values.cpu())


def paths_of(batch: Any) -> Ragged:
    """Rows of padding alone have none, unless the batch was not made by a loader."""
    if batch.branches:
        paths: Ragged = batch.branches.paths
        return paths
    rows, width = batch["input_ids"].shape
    if not batch.packed:
        count = len(batch.examples) if batch.examples or batch.criterion else rows
        mask = batch.get("attention_mask")
        real = np.ones((count, width), bool) if mask is None else on_host(mask)[:count] != 0
        return Ragged.from_lengths(np.flatnonzero(real), real.sum(axis=1))
    if batch.places or batch.criterion:
        row, start, lengths = np.array(batch.places, np.int64).reshape(-1, 3).T
        return Ragged.from_lengths(ranges(row * width + start, lengths), lengths)
    return Ragged(np.arange(rows * width), offsets_of(batch.sizes))


def along(paths: Ragged, values: Any) -> Ragged:
    return Ragged(on_host(values).reshape(-1)[paths.values], paths.offsets)


def labels_along(paths: Ragged, batch: Any) -> Ragged:
    labels = along(paths, batch["labels"])
    if batch.branches:
        labels.values[~batch.branches.labelled] = IGNORE
    return labels


def targets_of(batch: Any) -> Array:
    """Each example's count of labels."""
    paths, labels = paths_of(batch), batch["labels"]
    if batch.objective == "seq2seq" or labels.ndim == 1:
        counts: Array = (on_host(labels) != IGNORE).reshape(len(labels), -1).sum(axis=1)
        return counts[: len(paths)]
    return Ragged(labels_along(paths, batch).values != IGNORE, paths.offsets).sums()
