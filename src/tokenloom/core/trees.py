"""Sequences that begin alike, as a tree in which each distinct token comes once.

    a b c d        tokens  a b c d e f g
    a b e     ->   depth   0 1 2 3 2 0 1
    f g            paths   0 1 2 3,  0 1 4,  5 6

Sorted, each sequence shares with the one before it all that it shares with any earlier one.
"""

from __future__ import annotations

import math
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from itertools import pairwise

import numpy as np

from tokenloom.core.arrays import Array, Ragged, offsets_of, ranges


def sorted_by_beginning(rows: Sequence[Array]) -> tuple[list[int], list[int]]:
    """An order of the rows, and for each in it, how many tokens it shares with the one before."""
    order = sorted(range(len(rows)), key=lambda row: rows[row].tobytes())
    return order, [0][: len(rows)] + [shared_length(rows[a], rows[b]) for a, b in pairwise(order)]


def shared_length(one: Array, other: Array) -> int:
    size = min(len(one), len(other))
    differ = one[:size] != other[:size]
    return first if size and differ[first := int(differ.argmax())] else size


def shared_text(first: str, second: str) -> int:
    """The length of the longest text that starts both."""
    if second.startswith(first):
        return len(first)
    low, high = 0, min(len(first), len(second))
    while low < high:
        middle = (low + high + 1) // 2
        if first[low:middle] == second[low:middle]:
            low = middle
        else:
            high = middle - 1
    return low


@dataclass(frozen=True)
class Tree:
    """`paths` has each sequence's tokens, as places in `ids`. A token comes after its parent."""

    ids: Array
    depths: Array
    paths: Ragged

    @classmethod
    def of(cls, rows: Ragged) -> Tree:
        paths = Ragged(np.empty(len(rows.values), np.int64), rows.offsets)
        size, before = 0, paths.values
        for row, shared in zip(
            *sorted_by_beginning([rows[n] for n in range(len(rows))]), strict=True
        ):
            path = paths[row]
            path[:shared] = before[:shared]
            path[shared:] = np.arange(size, size := size + len(path) - shared)
            before = path
        ids, depths = np.empty((2, size), np.int64)
        ids[paths.values], depths[paths.values] = rows.values, ranges(0, rows.lengths)
        return cls(ids, depths, paths)

    @classmethod
    def unshared(cls, rows: Ragged) -> Tree:
        """The sequences end to end."""
        paths = Ragged(np.arange(len(rows.values)), rows.offsets)
        return cls(rows.values.astype(np.int64), ranges(0, rows.lengths), paths)

    def runs(self) -> tuple[Array, Ragged]:
        """The stretches of `ids` that end in leaves: their lengths, and their leaves' paths."""
        lasts, inner = self.paths.offsets[1:] - 1, np.zeros(len(self.ids), bool)
        inner[np.delete(self.paths.values, lasts)] = True
        ends, rows = np.unique(self.paths.values[lasts], return_index=True)
        leaves = ~inner[ends]
        return np.diff(ends[leaves], prepend=-1), self.paths.take(rows[leaves])


def parted(
    rows: Sequence[Array], room: float, most: float = math.inf
) -> Iterator[tuple[list[int], int]]:
    """The rows as trees of at most `room` tokens and `most` rows: each one's rows, and its size.

    A row that is longer than `room` is a tree by itself.
    """
    members: list[int] = []
    size = 0
    for row, shared in zip(*sorted_by_beginning(rows), strict=True):
        if members and (size + len(rows[row]) - shared > room or len(members) >= most):
            yield members, size
            members, size, shared = [], 0, 0
        members.append(row)
        size += len(rows[row]) - shared
    if members:
        yield members, size


def shared_tokens(rows: Ragged, groups: Array) -> int:
    """How many tokens are saved by making a tree of each run of rows with the same group."""
    later = np.flatnonzero(groups[1:] == groups[:-1]) + 1
    shared = np.zeros(len(rows), np.int64)
    shared[later] = _shared_with_previous(rows, later)
    # A row that leaves the one before it later than that one left its own can have met no other.
    doubtful = later[(shared[later] <= shared[later - 1]) & np.isin(later - 1, later)]
    runs = np.cumsum(np.diff(groups, prepend=groups[:1]) != 0)
    for run in np.unique(runs[doubtful]):
        start, stop = runs.searchsorted([run, run + 1])
        shared[start:stop] = sorted_by_beginning([rows[row] for row in range(start, stop)])[1]
    return int(shared.sum())


def _shared_with_previous(rows: Ragged, chosen: Array) -> list[int]:
    sizes = np.minimum(rows.lengths[chosen - 1], rows.lengths[chosen])
    values, edges = rows.values, offsets_of(sizes).tolist()

    def beginnings(starts: Array) -> Array:
        spans = zip(starts.tolist(), (starts + sizes).tolist(), strict=True)
        return np.concatenate([values[:0], *(values[start:stop] for start, stop in spans)])

    differ = (beginnings(rows.starts[chosen - 1]) != beginnings(rows.starts[chosen])).tobytes()
    found = ((differ.find(1, start, stop), start, stop) for start, stop in pairwise(edges))
    return [(stop if at < 0 else at) - start for at, start, stop in found]
