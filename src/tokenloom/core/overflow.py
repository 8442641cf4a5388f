"""The "fit" rule, shared by `--max-length` and the loader: what remains of a long example.

With a limit of 4, and labelled tokens in capitals:

    "split"    a B C D E F    ->  a B C D  +  d E F    no label is lost
    "replies"  a B C d e F    ->  a B C                it ends after the last reply that fits
    "whole"    a B C D E F    ->  nothing

"by-labels" splits a document, all of whose tokens have labels, and is "replies" for any other.
"""

from __future__ import annotations

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from typing import Literal

import numpy as np

from tokenloom.core.arrays import Array, offsets_of, ranges

FitRule = Literal["split", "replies", "whole", "by-labels"]


@dataclass(frozen=True)
class Pieces:
    """Stretches of examples, in order. Without `examples`, piece `i` is all of example `i`."""

    lengths: Array
    targets: Array
    examples: Array | None = None
    starts: Array | None = None

    def __len__(self) -> int:
        return len(self.lengths)

    def locate(self, pieces: Array) -> tuple[Array, Array]:
        """The example of each piece, and where in it the piece starts."""
        if self.examples is None or self.starts is None:
            return pieces, np.zeros_like(pieces)
        return self.examples[pieces].astype(np.int64), self.starts[pieces].astype(np.int64)

    def take(self, pieces: Array) -> Pieces:
        return Pieces(self.lengths[pieces], self.targets[pieces], *self.locate(pieces))

    @classmethod
    def joined(cls, parts: Sequence[Pieces], counts: Sequence[int]) -> Pieces:
        """The pieces of several runs of `counts` examples, which are numbered end to end."""
        lengths = np.concatenate([part.lengths for part in parts])
        targets = np.concatenate([part.targets for part in parts])
        if all(part.examples is None for part in parts):
            return cls(lengths, targets)
        examples, starts = zip(*(part.locate(np.arange(len(part))) for part in parts), strict=True)
        numbers = [own + first for own, first in zip(examples, offsets_of(counts), strict=False)]
        return cls(lengths, targets, np.concatenate(numbers), np.concatenate(starts))


def fit(
    rule: FitRule, lengths: Array, targets: Array, limit: int, mask_of: Callable[[int], Array]
) -> Pieces:
    """Cut examples down to `limit` tokens. `mask_of` is asked only about those past it.

    It gives an example's `reply_marks`, or just where its labels are.
    """
    long = np.flatnonzero(lengths > limit)
    if not len(long):
        return Pieces(lengths, targets)

    splits = np.full(len(long), rule == "split")
    if rule == "by-labels":
        splits = targets[long] == lengths[long] - 1
    split, others = long[splits], long[~splits]
    kept = [_last_reply(mask_of(row), limit) if rule != "whole" else (0, 0) for row in others]
    ends = np.array(kept, np.int64).reshape(-1, 2)

    counts, full = np.ones(len(lengths), np.uint32), lengths[split].astype(np.int64)
    # Each piece repeats the last token of the one before, which predicts its first label.
    counts[split], counts[others] = -(-(full - 1) // (limit - 1)), ends[:, 0] > 0
    starts = ranges(0, counts[split]) * (limit - 1)
    sizes = np.minimum(np.repeat(full, counts[split]) - starts, limit)
    labels, owners = sizes - 1, np.repeat(split, counts[split])
    for piece in np.flatnonzero(np.repeat(targets[split] != full - 1, counts[split])):
        labels[piece] = mask_of(owners[piece])[starts[piece] + 1 :][: sizes[piece] - 1].sum()

    examples = np.repeat(np.arange(len(lengths), dtype=np.min_scalar_type(len(lengths))), counts)
    columns = lengths[examples], targets[examples], np.zeros(len(examples), np.uint32)
    cut = np.flatnonzero(np.repeat(lengths > limit, counts))
    is_piece = np.repeat(splits, counts[long])
    for column, values in zip(columns, (sizes, labels, starts), strict=True):
        column[cut[is_piece]] = values
    columns[0][cut[~is_piece]], columns[1][cut[~is_piece]] = ends[ends[:, 0] > 0].T
    return Pieces(columns[0], columns[1], examples, columns[2])


def reply_ends(mask: Array) -> Array:
    """The position after each run of labels."""
    return np.flatnonzero(mask & ~np.append(mask[1:], False)) + 1


def _last_reply(mask: Array, limit: int) -> tuple[int, int]:
    ends = reply_ends(mask[: limit + 1] > 0)
    end = int(ends[ends <= limit].max(initial=0))
    return end, int(np.count_nonzero(mask[:end] == 1))
