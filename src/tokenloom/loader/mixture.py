"""A mixture: the streams of several sources, woven into one sequence of rows.

Shares of examples, tokens or labels go by what each row really holds. A row is due when its source
has given half of it, at the pace of its weight, and rows come in the order in which they are due.
With weights 1 and 2:

    tokens   a: 4 4 4       b: 8 2 6
    due         2 6 10         2 4.5 6.5       order  a b b a b a
"""

from __future__ import annotations

import math
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from fractions import Fraction

import numpy as np

from tokenloom.core.arrays import Array, offsets_of
from tokenloom.loader import mixing
from tokenloom.loader.blocks import Unit
from tokenloom.loader.phases import Phase
from tokenloom.loader.position import Position
from tokenloom.loader.streams import SourceStream

# Drawing costs something for each source, so it is done well ahead.
_ROWS_A_SOURCE = 16
_FEW_ROWS = 1024


@dataclass(frozen=True)
class Mixture:
    """The first of `phases` starts at row 0."""

    streams: Sequence[SourceStream]
    phases: tuple[Phase, ...]
    unit: Unit

    def phase_at(self, row: int) -> Phase:
        return next(phase for phase in reversed(self.phases) if phase.from_row <= row)

    def steps(self, position: Position, size: int) -> Iterator[tuple[Array, Position]]:
        """For each run of `size` rows from `position`, their sources and the position after."""
        ahead, waiting = position, np.empty((2, 0), np.int64)
        least = max(_FEW_ROWS, _ROWS_A_SOURCE * len(self.streams))
        while True:
            while waiting.shape[1] < size:
                more = self._draw(ahead, max(size - waiting.shape[1], least))
                ahead, waiting = self._moved(ahead, more), np.hstack([waiting, more])
            position = self._moved(position, waiting[:, :size])
            yield waiting[0, :size], position
            waiting = waiting[:, size:]

    def after(self, position: Position, count: int) -> Position:
        """The position `count` rows on, found without drawing most of them."""
        end = position.row + count
        while position.row < end:
            # The phase's last row is always drawn, so that `_moved` sees the next begin.
            position = self._skip(position, self._in_phase(position, end - position.row) - 1)
            position = self._moved(position, self._draw(position, min(end - position.row, 4096)))
        return position

    def _in_phase(self, position: Position, count: int) -> int:
        """How many of the next `count` rows come before another phase begins."""
        row = position.row
        return min([count, *(each.from_row - row for each in self.phases if each.from_row > row)])

    def _draw(self, position: Position, count: int) -> Array:
        """The sources of at most `count` rows, above what each of those rows holds."""
        weights, count = self.phase_at(position.row).weights, self._in_phase(position, count)
        if self.unit == "rows":
            return np.stack([mixing.draw(weights, position.drawn, count), np.ones(count, np.int64)])
        paces = self._paces(position, weights)
        scale = count / sum(paces.values())
        own = [
            self.streams[n].amounts(self.unit, position.cursors[n], int(pace * scale) + 2)
            for n, pace in paces.items()
        ]
        lengths = list(map(len, own))
        sources, amounts = np.repeat(list(paces), lengths), np.concatenate(own)
        offsets, given = offsets_of(lengths), offsets_of(amounts)
        starts = np.array(position.drawn)[list(paces)] - given[offsets[:-1]]
        # Where each row's middle lies, counted in halves so that it is a whole number.
        halves = 2 * (given[:-1] + np.repeat(starts, lengths)) + amounts
        order = mixing.by_due_time(halves, sources, weights)
        # Past any source's last known row, its next might be due before the others'.
        known = np.isin(order, offsets[1:] - 1).argmax() + 1
        return np.stack([sources, amounts])[:, order[: min(known, count)]]

    def _skip(self, position: Position, most: int) -> Position:
        """A position at most `most` rows on, and nearly that far."""
        weights, cursors = self.phase_at(position.row).weights, np.array(position.cursors)
        if most < _FEW_ROWS:
            return position
        if self.unit == "rows":
            drawn = mixing.drawn_after(weights, sum(position.drawn) + most)
            return Position(tuple((cursors + drawn - position.drawn).tolist()), drawn)
        paces = self._paces(position, weights)
        more = 0.9 * most / sum(paces.values())
        while more >= 1:
            due = Fraction(sum(position.drawn) + int(more), sum(weights))
            taken = np.zeros((2, len(weights)), np.int64)
            for n in paces:
                halves = math.ceil(2 * (due * weights[n] - position.drawn[n]))
                taken[:, n] = self.streams[n].rows_within(self.unit, position.cursors[n], halves)
            if taken[0].sum() <= most:
                rows, held = taken[0] + cursors, taken[1] + position.drawn
                return Position(tuple(rows.tolist()), tuple(held.tolist()))
            more /= 2
        return position

    def _paces(self, position: Position, weights: Sequence[int]) -> dict[int, float]:
        """About how many rows each source in use gives, for one unit of the whole mixture."""
        total = sum(weights)
        return {
            n: weight / total / self.streams[n].mean(self.unit, position.cursors[n])
            for n, weight in enumerate(weights)
            if weight
        }

    def _moved(self, position: Position, rows: Array) -> Position:
        """The position after `rows`, as `_draw` gives them. A phase starts its count afresh."""
        (sources, amounts), count = rows, len(self.streams)
        cursors = np.bincount(sources, minlength=count) + position.cursors
        begins = max(self.phase_at(position.row + len(sources)).from_row - position.row, 0)
        drawn = np.bincount(sources[begins:], amounts[begins:], count).astype(np.int64)
        drawn += 0 if begins else position.drawn
        return Position(tuple(cursors.tolist()), tuple(drawn.tolist()))
