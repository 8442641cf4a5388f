"""Rows of unequal length, held as one flat array and its offsets."""

from __future__ import annotations

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from itertools import chain
from typing import Any, TypeAlias

import numpy as np
from numpy.typing import ArrayLike, DTypeLike, NDArray

Array: TypeAlias = NDArray[Any]

_BLOCK = 1 << 15


@dataclass(frozen=True)
class Ragged:
    """Row `i` is `values[offsets[i]:offsets[i + 1]]`."""

    values: Array
    offsets: Array

    @classmethod
    def from_lengths(cls, values: Array, lengths: ArrayLike) -> Ragged:
        return cls(values, offsets_of(lengths))

    @classmethod
    def from_lists(cls, rows: Sequence[Sequence[int]], dtype: DTypeLike = np.uint32) -> Ragged:
        offsets = offsets_of([len(row) for row in rows])
        return cls(np.fromiter(chain.from_iterable(rows), dtype, offsets[-1]), offsets)

    @classmethod
    def from_arrays(cls, rows: Sequence[Array]) -> Ragged:
        values = np.concatenate(rows) if rows else np.empty(0, np.uint32)
        return cls.from_lengths(values, [len(row) for row in rows])

    @classmethod
    def concatenate(cls, parts: Sequence[Ragged]) -> Ragged:
        values = np.concatenate([part.values for part in parts])
        return cls.from_lengths(values, np.concatenate([part.lengths for part in parts]))

    def __len__(self) -> int:
        return len(self.offsets) - 1

    def __getitem__(self, row: int) -> Array:
        return self.values[self.offsets[row] : self.offsets[row + 1]]

    @property
    def starts(self) -> Array:
        return self.offsets[:-1]

    @property
    def lengths(self) -> Array:
        return self.offsets[1:] - self.offsets[:-1]

    def take(self, rows: Array) -> Ragged:
        starts = self.offsets[rows]
        lengths = self.offsets[rows + 1] - starts
        return Ragged.from_lengths(self.values[ranges(starts, lengths)], lengths)

    def keep(self, chosen: Array) -> Ragged:
        """The same as `take(np.flatnonzero(chosen))`, and quicker where most rows are chosen."""
        edges = self.offsets[np.flatnonzero(np.diff(chosen, prepend=False, append=False))].tolist()
        runs = [
            self.values[start:stop] for start, stop in zip(edges[::2], edges[1::2], strict=True)
        ]
        return Ragged.from_lengths(np.concatenate([self.values[:0], *runs]), self.lengths[chosen])

    def replace(self, rows: Array, others: Ragged) -> Ragged:
        """A copy in which `rows`, in ascending order, are those of `others`."""
        parts, done = [], 0
        for number, row in enumerate(rows.tolist()):
            parts += [self.values[done : self.offsets[row]], others[number]]
            done = self.offsets[row + 1]
        lengths = self.lengths
        lengths[rows] = others.lengths
        return Ragged.from_lengths(np.concatenate([*parts, self.values[done:]]), lengths)

    def sums(self) -> Array:
        """The sum of each row."""
        totals = np.zeros(len(self), np.int64)
        filled = self.lengths > 0
        totals[filled] = np.add.reduceat(self.values, self.starts[filled], dtype=np.int64)
        return totals


def trues_before(mask: Array, places: Array) -> Array:
    """`mask[:place].sum()` for each of `places`, counted 64 at a time."""
    bits = np.zeros(len(mask) // 64 + 1, "<u8")
    packed = np.packbits(mask, bitorder="little")
    bits.view(np.uint8)[: len(packed)] = packed
    words, below = places >> 6, (np.uint64(1) << (places & 63).astype(np.uint64)) - np.uint64(1)
    counts: Array = offsets_of(np.bitwise_count(bits))[words] + np.bitwise_count(
        bits[words] & below
    )
    return counts


def offsets_of(lengths: ArrayLike) -> Array:
    """`[2, 3]` gives `[0, 2, 5]`."""
    lengths = np.asarray(lengths)
    offsets = np.zeros(len(lengths) + 1, np.int64)
    np.cumsum(lengths, dtype=np.int64, out=offsets[1:])
    return offsets


def ranges(starts: Array | int, lengths: Array) -> Array:
    """`range(start, start + length)` for each pair, end to end."""
    offsets = offsets_of(lengths)
    indices: Array = np.repeat(starts - offsets[:-1], lengths)
    indices += np.arange(offsets[-1])
    return indices


def mask_of_spans(bounds: Array, size: int) -> Array:
    """True within each span, where `bounds` is `[start, stop, start, stop, …]`, ascending."""
    runs = np.empty(len(bounds) + 1, np.int64)
    runs[:-1], runs[-1] = bounds, size
    runs[1:] -= bounds
    inside = np.zeros(len(runs), bool)
    inside[1::2] = True
    return np.repeat(inside, runs)


def look_up(table: Array, indices: Array) -> Array:
    """`table[indices]`, a block at a time: NumPy widens narrow indices, past any cache if many."""
    found = np.empty(len(indices), table.dtype)
    for start in range(0, len(indices), _BLOCK):
        table.take(indices[start : start + _BLOCK], out=found[start : start + _BLOCK], mode="clip")
    return found


def places_where(test: Callable[[Array], Array], values: Array) -> Array:
    """`np.flatnonzero(test(values))`, in blocks that stay in the processor's cache."""
    starts = range(0, len(values) + 1, 8 * _BLOCK)
    return np.concatenate([test(values[at : at + 8 * _BLOCK]).nonzero()[0] + at for at in starts])


def repeats(keys: Array) -> tuple[Array, Array]:
    """The places of the keys that have come before, in order, and where each first came."""
    order = keys.argsort()
    ordered = keys[order]
    follows = np.flatnonzero(ordered[1:] == ordered[:-1])
    # Only the few that have an equal are looked at again.
    has_equal = np.zeros(len(keys), bool)
    has_equal[order[follows]] = has_equal[order[follows + 1]] = True
    places = np.flatnonzero(has_equal)
    _, firsts, kinds = np.unique(keys[places], return_index=True, return_inverse=True)
    originals = places[firsts[kinds]]
    return places[places != originals], originals[places != originals]
