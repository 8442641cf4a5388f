"""Shapes: rows, or whole batches, described by lengths alone.

Sort the groups by cost. A shape lists the places, in that order, of its first copy; each further
copy takes the places `stride` on. Which group of a given cost sits in which place is decided anew
each epoch, so the shapes are planned only once.
"""

from __future__ import annotations

from dataclasses import dataclass

import numpy as np

from tokenloom.core.arrays import Array, Ragged, offsets_of, ranges


@dataclass(frozen=True)
class Shapes:
    places: Ragged
    strides: Array
    firsts: Array
    """The number of each shape's first copy, and then the count of all."""

    @classmethod
    def of(cls, places: Ragged, copies: list[int], strides: Array) -> Shapes:
        return cls(places, strides, offsets_of(copies))

    def __len__(self) -> int:
        return int(self.firsts[-1])

    def take(self, rows: Array) -> tuple[Ragged, Array]:
        """The places of each of `rows`, and for each, the entry of `places` that it copies."""
        shapes = self.firsts.searchsorted(rows, "right") - 1
        lengths = self.places.offsets[shapes + 1] - self.places.offsets[shapes]
        entries = ranges(self.places.offsets[shapes], lengths)
        shifts = (rows - self.firsts[shapes]) * self.strides[shapes]
        places = self.places.values[entries] + np.repeat(shifts, lengths)
        return Ragged.from_lengths(places, lengths), entries
