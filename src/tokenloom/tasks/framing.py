"""Putting the same ids before and after every example."""

import numpy as np

from tokenloom.arrays import Array, Ragged


def frame(rows: Ragged, before: list[int], after: list[int]) -> Ragged:
    extra = before + after
    if not extra:
        return rows
    framed = Ragged.from_lengths(
        np.empty(len(rows.values) + len(extra) * len(rows), rows.values.dtype),
        rows.lengths + len(extra),
    )
    inner: Array = np.ones(len(framed.values), bool)
    for place, number in enumerate(extra):
        at = (
            framed.starts + place
            if place < len(before)
            else framed.offsets[1:] + place - len(extra)
        )
        framed.values[at], inner[at] = number, False
    framed.values[inner] = rows.values
    return framed
