"""Packed rows, planned from the histogram of lengths.

A shape opens with the longest example left, takes lengths at random while there is much room, and
closes with one or two that fit exactly. It is then repeated as often as the histogram allows:

    lengths  3: ××××  4: ××  6: ×××  7: ×          row of 10
    shapes   [7, 3] once    [6, 4] twice    [6, 3] once    [3, 3] once

Each shape uses up a length, so the time depends on the row's size and not on the store's.
"""

from __future__ import annotations

from bisect import bisect_right
from collections import Counter
from itertools import count as naturals

import numpy as np

from tokenloom.core.arrays import Array, Ragged, offsets_of
from tokenloom.core.shuffling import key_of, scramble, shuffled
from tokenloom.loader.shapes import Shapes

_DRAWS = 512
_CLOSING_TRIES = 12
_REMIX_PASSES = 3
_ROWS_OF_LOTS = 800
_SIGNIFICANT_BITS = 10


def pack(lengths: Array, counts: Array, room: int) -> Shapes:
    """`lengths` are distinct and ascending, and `counts` says how many examples have each."""
    stock = _Stock(lengths, counts)
    free = dict(zip(lengths.tolist(), offsets_of(counts).tolist(), strict=False))
    shapes, copies = [], []
    while stock.lengths:
        row = _fill(stock, room)
        uses = Counter(row)
        more = min(stock.left[length] // used for length, used in uses.items())
        for length, used in uses.items() if more else ():
            stock.take(length, used * more)
        places = []
        for length in row:
            places.append(free[length])
            free[length] += 1 + more
        shapes.append(places)
        copies.append(1 + more)
    return Shapes.of(Ragged.from_lists(shapes, np.int64), copies, np.ones(len(copies), np.int64))


def pack_in_lots(lengths: Array, counts: Array, room: int) -> tuple[Shapes, Array]:
    """As `pack`, but quicker. It also gives the counts of the examples that may change places.

    In order of length, the examples are taken in equal lots, and each counts as long as the longest
    of its lot. The lots are packed into about 800 rows, which are then copied. That wastes
    less than two rows for each example in a lot, whatever the lengths (de la Vega and Lueker).
    """
    size = max(int(lengths @ counts) // room // _ROWS_OF_LOTS, 1)
    total = int(counts.sum())
    odd = total % size  # The shortest, which make no whole lot, get rows of their own.
    ends = np.concatenate([np.arange(odd), np.arange(odd + size - 1, total, size)])
    longest = lengths[np.cumsum(counts).searchsorted(ends, "right")]
    # Long lengths hardly repeat unless they are rounded, and then no example could change places.
    steps = 1 << (np.frexp(longest)[1] - _SIGNIFICANT_BITS).clip(0)
    longest = np.minimum(-(-longest // steps) * steps, room)
    alone, in_lots = (np.unique(own, return_counts=True) for own in np.split(longest, [odd]))
    first, rest = pack(*alone, room), pack(*in_lots, room)
    places = Ragged.concatenate(
        [first.places, Ragged(odd + size * rest.places.values, rest.places.offsets)]
    )
    copies = [*np.diff(first.firsts), *(size * np.diff(rest.firsts))]
    shapes = Shapes.of(places, copies, np.ones(len(copies), np.int64))
    return shapes, np.concatenate([alone[1], size * in_lots[1]])


def _fill(stock: _Stock, room: int) -> list[int]:
    row = [stock.take(stock.lengths[-1])]
    room -= row[0]
    while stock.lengths and room >= stock.lengths[0]:
        row.append(stock.take(_next_length(stock, room)))
        room -= row[-1]
    return row


def _next_length(stock: _Stock, room: int) -> int:
    if stock.left.get(room):
        return room
    shortest, longest = stock.lengths[0], stock.lengths[-1]
    if room > 2 * longest:
        return stock.draw()
    roomy = 0
    for _ in range(_CLOSING_TRIES if room >= 2 * shortest else 0):
        rest = room - (length := stock.draw())
        if stock.left.get(rest, 0) > (rest == length):
            return length
        if rest >= longest:
            roomy = length
    return roomy or stock.lengths[bisect_right(stock.lengths, room) - 1]


class _Stock:
    """The lengths not yet placed."""

    def __init__(self, lengths: Array, counts: Array) -> None:
        self.lengths: list[int] = lengths.tolist()
        self.left: dict[int, int] = dict(zip(self.lengths, counts.tolist(), strict=True))
        self._drawn: list[int] = []
        self._rounds = naturals()

    def take(self, length: int, count: int = 1) -> int:
        self.left[length] -= count
        if not self.left[length]:
            del self.lengths[bisect_right(self.lengths, length) - 1]
        return length

    def draw(self) -> int:
        """The length of a random example among those left."""
        while True:
            if not self._drawn:
                ends = np.cumsum([self.left[length] for length in self.lengths], dtype=np.uint64)
                draws = np.arange(max(_DRAWS, len(ends)))
                picks = scramble(draws, key_of("pack", next(self._rounds))) % ends[-1]
                self._drawn = np.array(self.lengths)[ends.searchsorted(picks, "right")].tolist()
            if self.left[length := self._drawn.pop()]:
                return length


def remix(rows: Ragged, lengths: Array, room: int, key: int) -> Ragged:
    """As many rows, with new neighbours, for a store too small to have many examples of a length.

    Pairs of rows pool their examples and share them out afresh, at random, so that both still fit.
    """
    mixed: list[list[int]] = [rows[number].tolist() for number in range(len(rows))]
    sizes = lengths.tolist()
    for turn in range(_REMIX_PASSES):
        luck = scramble(np.arange(len(sizes)), key_of(key, "luck", turn)).tolist()
        order = shuffled(len(mixed), key_of(key, "pairs", turn)).tolist()
        for a, b in zip(order[::2], order[1::2], strict=False):
            pool = sorted(mixed[a] + mixed[b], key=luck.__getitem__)
            mixed[a], mixed[b] = _share_out(pool, sizes, luck, room)
    return Ragged.from_lists(mixed, np.int64)


def _share_out(
    pool: list[int], sizes: list[int], luck: list[int], room: int
) -> tuple[list[int], list[int]]:
    total = sum(sizes[item] for item in pool)
    # Bit n of `allowed` says that the first row may take n more tokens, and bit n of
    # `reachable[k]` that some of the last k examples add up to n.
    allowed = (2 << min(room, total - 1)) - (1 << max(total - room, 1))
    reachable = [1]
    for item in pool[:0:-1]:
        reachable.append(reachable[-1] | reachable[-1] << sizes[item])
    rows: tuple[list[int], list[int]] = [], []
    for item, later in zip(pool, reversed(reachable), strict=True):
        if (allowed >> sizes[item]) & later and (luck[item] & 1 or not allowed & later):
            rows[0].append(item)
            allowed >>= sizes[item]
        else:
            rows[1].append(item)
    return rows
