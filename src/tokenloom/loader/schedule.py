"""Cutting the global sequence of rows into optimiser steps, and those into each rank's batches.

With `size=2`, `world_size=2` and `accumulate=2`, a step takes eight rows:

    row     0 1   2 3   4 5   6 7
    batch   first       second
    rank    0     1     0     1
"""

from __future__ import annotations

from collections import defaultdict
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace
from typing import NamedTuple

import numpy as np

from tokenloom.core.arrays import Array
from tokenloom.core.errors import UsageError, plural
from tokenloom.loader.mixture import Mixture
from tokenloom.loader.pieces import COLUMNS
from tokenloom.loader.position import Position
from tokenloom.loader.route import Route
from tokenloom.loader.streams import PlannedRow, SourceStream

# Up to this many ranks, laying out all rows ahead is quicker than picking out a rank's own.
_FEW_RANKS = 16


class BatchPlan(NamedTuple):
    """One rank's batch, planned. If it has too few rows, the rest is padding."""

    rows: list[PlannedRow]
    step_targets: int
    after: Position

    @property
    def table(self) -> Array:
        """A line for each piece, in row order."""
        return np.concatenate(
            [row.table for row in self.rows] or [np.empty((0, len(COLUMNS)), np.int64)]
        )

    @property
    def epochs(self) -> list[int]:
        """The epoch of each piece."""
        return [row.epoch for row in self.rows for _ in row.table]


class _Step(NamedTuple):
    spans: list[tuple[int, int, int]]
    """Each source that it takes rows from, with the cursors that bound them."""
    batches: list[list[tuple[int, int]]]
    """The source and cursor of each row, in each batch of this rank's that is still to come."""
    end: Position


@dataclass(frozen=True)
class Schedule:
    """With no `mixture` there is one stream, and steps stop at the end of each epoch."""

    streams: Sequence[SourceStream]
    mixture: Mixture | None
    size: int
    world_size: int
    accumulate: int
    drop_last: bool = False

    @property
    def step_size(self) -> int:
        return self.size * self.world_size * self.accumulate

    def over(self, streams: Sequence[SourceStream]) -> Schedule:
        mixture = replace(self.mixture, streams=streams) if self.mixture else None
        return replace(self, streams=streams, mixture=mixture)

    def start(self, epoch: int = 0) -> Position:
        # Epoch 0 needs no stream's size, which may take a look at every block.
        cursors = tuple(epoch * stream.size if epoch else 0 for stream in self.streams)
        return Position(cursors, (0,) * len(self.streams))

    def epoch(self, position: Position) -> int:
        return 0 if self.mixture else self._route.visit_at(position.row).epoch

    def batches_left(self, position: Position) -> int:
        if self.mixture:
            raise TypeError("A mixture is endless, so it has no length. Count steps instead.")
        rows = self.streams[0].size - position.row % self.streams[0].size
        steps = rows // self.step_size if self.drop_last else -(-rows // self.step_size)
        return steps * self.accumulate - position.batches

    def before_batch(self, number: int) -> Position:
        """Where a run is once each rank has had `number` batches."""
        steps, batches = divmod(number, self.accumulate)
        rows, position = steps * self.step_size, self.start()
        if self.mixture:
            position = self.mixture.after(position, rows)
        elif self._route.rows_left(0, rows + self.step_size) < rows + self.step_size:
            epochs, steps = divmod(steps, self.batches_left(position) // self.accumulate)
            position = Position((self.start(epochs).row + steps * self.step_size,), (0,))
        else:
            position = Position((rows,), (0,))
        return Position(position.cursors, position.drawn, batches)

    def settled(self, position: Position) -> Position:
        """The same place as the start of a step, for a run that goes on with other sizes."""
        taken = position.batches * self.size * self.world_size
        if self.mixture:
            return self.mixture.after(Position(position.cursors, position.drawn), taken)
        return Position((position.row + self._route.rows_left(position.row, taken),), (0,))

    def past_dropped_rows(self, position: Position) -> Position:
        """Under `drop_last`, an epoch ends where its rows no longer fill a step."""
        if not self.drop_last or self.mixture:
            return position
        if (left := self._route.rows_left(position.row, self.step_size)) == self.step_size:
            return position
        if self.streams[0].size < self.step_size:
            raise UsageError(
                f"drop_last would drop everything: an epoch has "
                f"{plural(self.streams[0].size, 'row')}, and a step takes {self.step_size:,}."
            )
        return Position((position.row + left,), (0,))

    def plans(self, position: Position, rank: int) -> Iterator[BatchPlan]:
        """The rank's batches from `position` to the end of its epoch."""
        for step in (self._mixed_steps if self.mixture else self._steps)(position, rank):
            targets, rows = self._sweep(step)
            for done, places in enumerate(step.batches, position.batches + 1):
                is_last = done == self.accumulate
                after = step.end if is_last else Position(position.cursors, position.drawn, done)
                yield BatchPlan([next(rows[source]) for source, _ in places], targets, after)
            position = step.end

    @property
    def _route(self) -> Route:
        return self.streams[0].route

    def _firsts(self, position: Position, rank: int) -> range:
        """Where in the step each of the rank's remaining batches starts."""
        stride = self.size * self.world_size
        return range(position.batches * stride + rank * self.size, self.step_size, stride)

    def _steps(self, position: Position, rank: int) -> Iterator[_Step]:
        epoch = self.epoch(position)
        while self.epoch(position) == epoch:
            start = position.row
            stop = start + self._route.rows_left(start, self.step_size)
            batches = [
                [(0, row) for row in range(start + first, min(start + first + self.size, stop))]
                for first in self._firsts(position, rank)
            ]
            position = self.past_dropped_rows(Position((stop,), (0,)))
            yield _Step([(0, start, stop)], batches, position)

    def _mixed_steps(self, position: Position, rank: int) -> Iterator[_Step]:
        assert self.mixture
        for sources, end in self.mixture.steps(position, self.step_size):
            cursors, counted, batches = np.array(position.cursors), 0, []
            for first in self._firsts(position, rank):
                cursors += np.bincount(sources[counted:first], minlength=len(cursors))
                counted, places = first + self.size, []
                for source in sources[first:counted].tolist():
                    places.append((source, cursors.item(source)))
                    cursors[source] += 1
                batches.append(places)
            used = np.flatnonzero(np.bincount(sources)).tolist()
            yield _Step([(n, position.cursors[n], end.cursors[n]) for n in used], batches, end)
            position = end

    def _sweep(self, step: _Step) -> tuple[int, dict[int, Iterator[PlannedRow]]]:
        """The targets of the whole step, and the rank's own rows from each source."""
        wanted, rows, total = defaultdict(list), {}, 0
        for places in step.batches:
            for source, cursor in places:
                wanted[source].append(cursor)
        ahead = self.world_size <= _FEW_RANKS
        for source, start, stop in step.spans:
            own = wanted.get(source, ())
            targets, found = self.streams[source].sweep(start, stop, own, lays_out_ahead=ahead)
            total += targets
            if found:
                rows[source] = iter(found)
        return total, rows
