"""A batch whose rows are trees."""

from __future__ import annotations

from collections.abc import Mapping
from dataclasses import dataclass
from itertools import accumulate, pairwise
from typing import Any, NoReturn

import numpy as np

from tokenloom.core.arrays import Array, Ragged, ranges
from tokenloom.core.errors import UsageError
from tokenloom.core.examples import IGNORE, Segments
from tokenloom.core.schema import Field
from tokenloom.core.trees import Tree
from tokenloom.training.batch import Batch
from tokenloom.training.paths import Branches

_ADVICE = (
    "A model cannot run a tree by itself: its examples would see each other. Call "
    'batch.loss(model) or batch.logprobs(model), or load with batching="pack".'
)


class _NeedsBatchLoss(UsageError, AttributeError):
    """It is an `AttributeError` too, so that `hasattr` stays quiet."""


@dataclass(frozen=True)
class TreeMask:
    """Stands where a model looks for its attention mask, so that `model(**batch)` stops there."""

    @classmethod
    def __torch_function__(cls, *_: Any, **__: Any) -> NoReturn:
        raise _NeedsBatchLoss(_ADVICE)

    __getattr__ = __getitem__ = __rsub__ = __torch_function__
    __iter__ = None


def tree_batch(
    segments: Segments, pieces: list[int], pad_id: int, fields: Mapping[str, Field]
) -> Batch:
    """Row `r` is the tree of `pieces[r]` of the segments. The batch is as wide as its widest."""
    ids, labels = segments.ids, segments.beside_tokens["labels"]
    spans = pairwise(accumulate(pieces, initial=0))
    floats = {key: values for key, values in segments.beside_tokens.items() if key != "labels"}
    keys = _keys(ids, [values for key, values in floats.items() if fields[key].role != "weights"])
    trees = [Tree.of(keys.take(np.arange(first, stop))) for first, stop in spans]
    width = max(1, *(len(tree.ids) for tree in trees))
    grids = np.empty((3, len(trees), width), np.int64)
    grids[0], grids[1], grids[2] = pad_id, IGNORE, 0
    places = np.concatenate([tree.paths.values + row * width for row, tree in enumerate(trees)])
    grids[0].reshape(-1)[places], grids[2].reshape(-1)[places] = ids.values, ranges(0, ids.lengths)
    labelled = labels != IGNORE
    grids[1].reshape(-1)[places[labelled]] = labels[labelled]
    if (grids[1].reshape(-1)[places[labelled]] != labels[labelled]).any():
        raise UsageError('Examples give a shared token different labels. Pass batching="pack".')

    batch = Batch(input_ids=grids[0], labels=grids[1], position_ids=grids[2])
    batch.update(attention_mask=TreeMask(), use_cache=False)
    for key, values in floats.items():
        # A label that examples share counts for each, so the mean of their weights is exact.
        counted = labelled if fields[key].role == "weights" else slice(None)
        sums, counts = (
            np.bincount(places[counted], each, grids[0].size) for each in (values[counted], None)
        )
        batch[key] = (sums / counts.clip(1)).astype(values.dtype).reshape(-1, width)
    batch.branches = Branches(Ragged(places, ids.offsets), labelled)
    batch.sizes = [
        size for tree in trees for size in (len(tree.ids), width - len(tree.ids)) if size
    ]
    roots = zip(places[ids.starts].tolist(), ids.lengths.tolist(), strict=True)
    batch.places = [(*divmod(root, width), length) for root, length in roots]
    return batch


def _keys(ids: Ragged, floats: list[Array]) -> Ragged:
    """Tokens are shared where these are equal. One with a float of its own never is."""
    if not floats:
        return ids
    owners = np.repeat(np.arange(1, len(ids) + 1), ids.lengths)
    marks = np.where(np.any(floats, axis=0), owners, 0)
    return Ragged(ids.values + (marks << 32), ids.offsets)
