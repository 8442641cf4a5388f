"""Shapes: rows, or whole batches, described by lengths alone.

Sort the examples by length, and call each place in that order a *slot*. A shape lists the slots of
its first copy; each further copy takes the slots `stride` on. Which example of a given length sits
in which slot is decided anew each epoch, so the shapes are planned only once.
"""

from __future__ import annotations

from dataclasses import dataclass

import numpy as np

from tokenloom.arrays import Array, Ragged, offsets_of


@dataclass(frozen=True)
class Shapes:
    slots: Ragged
    strides: Array
    firsts: Array
    """The number of each shape's first copy, and then the count of all."""

    @classmethod
    def of(cls, slots: Ragged, copies: list[int], strides: Array) -> Shapes:
        return cls(slots, strides, offsets_of(copies))

    def __len__(self) -> int:
        return int(self.firsts[-1])

    def take(self, groups: Array) -> Ragged:
        """The slots of each of `groups`."""
        shapes = self.firsts.searchsorted(groups, "right") - 1
        slots = self.slots.take(shapes)
        shifts = (groups - self.firsts[shapes]) * self.strides[shapes]
        return Ragged(slots.values + np.repeat(shifts, slots.lengths), slots.offsets)
