"""Batches of similar length, each with count × longest ≤ `max_tokens`.

Lengths 2, 2, 2, 14 with `max_tokens=30` give the batches [14, 2] and [2, 2].
"""

import numpy as np

from tokenloom.core.arrays import Array, Ragged, offsets_of, ranges
from tokenloom.loader.shapes import Shapes


def bucket(lengths: Array, counts: Array, max_tokens: int, max_examples: int | None) -> Shapes:
    """`lengths` are distinct and ascending, and `counts` says how many examples have each."""
    starts = offsets_of(counts).tolist()
    firsts, sizes, copies = [], [], []
    left = starts[-1]
    for length, start in zip(lengths.tolist()[::-1], starts[-2::-1], strict=True):
        # Cut batches off the long end for as long as their longest example has this length.
        while left > start:
            size = min(max_tokens // max(length, 1), max_examples or left, left)
            count = min(-(-(left - start) // size), left // size)
            left -= size * count
            firsts.append(left)
            sizes.append(size)
            copies.append(count)
    widths = np.array(sizes)
    return Shapes.of(Ragged.from_lengths(ranges(np.array(firsts), widths), widths), copies, widths)
