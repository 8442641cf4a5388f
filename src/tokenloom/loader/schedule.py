"""Cutting the global sequence of rows into optimiser steps, and those into each rank's batches.

With `size=2`, `world_size=2` and `accumulate=2`, a step takes eight rows:

    row     0 1   2 3   4 5   6 7
    batch   first       second
    rank    0     1     0     1
"""

from __future__ import annotations

from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace
from typing import NamedTuple

import numpy as np

from tokenloom.core.arrays import Array
from tokenloom.loader import mixing
from tokenloom.loader.streams import PlannedRow, SourceStream


@dataclass(frozen=True)
class Position:
    """`batches` into the step that starts at `cursors`. `drawn` counts for the mixer."""

    cursors: tuple[int, ...]
    drawn: tuple[int, ...]
    batches: int = 0


class BatchPlan(NamedTuple):
    """One rank's batch, planned. If it has too few rows, the rest is padding."""

    rows: list[PlannedRow]
    step_targets: int
    after: Position

    @property
    def table(self) -> Array:
        """A line for each piece, in row order."""
        return np.concatenate([row.table for row in self.rows] or [np.empty((0, 6), np.int64)])

    @property
    def epochs(self) -> list[int]:
        """The epoch of each piece."""
        return [row.epoch for row in self.rows for _ in row.table]


@dataclass(frozen=True)
class Schedule:
    """`weights` is None for a single source, whose steps stop at the end of each epoch."""

    streams: Sequence[SourceStream]
    weights: tuple[int, ...] | None
    size: int
    world_size: int
    accumulate: int

    @property
    def step_size(self) -> int:
        return self.size * self.world_size * self.accumulate

    def start(self, epoch: int = 0) -> Position:
        return Position(
            tuple(epoch * stream.size for stream in self.streams), (0,) * len(self.streams)
        )

    def epoch(self, position: Position) -> int:
        return 0 if self.weights else position.cursors[0] // self.streams[0].size

    def batches_left(self, position: Position) -> int:
        if self.weights:
            raise TypeError("A mixture is endless, so it has no length. Count steps instead.")
        rows = self.streams[0].size - position.cursors[0] % self.streams[0].size
        return -(-rows // self.step_size) * self.accumulate - position.batches

    def plans(self, position: Position, rank: int) -> Iterator[BatchPlan]:
        """The rank's batches from `position` to the end of its epoch."""
        epoch = self.epoch(position)
        while self.epoch(position) == epoch:
            sources = self._sources(position, self.step_size)
            end = self._after(position, sources)
            spans = zip(self.streams, position.cursors, end.cursors, strict=True)
            targets = sum(stream.targets(start, stop - start) for stream, start, stop in spans)
            for batch in range(position.batches, self.accumulate):
                first = (batch * self.world_size + rank) * self.size
                cursors = list(self._after(position, sources[:first]).cursors)
                rows = []
                for source in sources[first : first + self.size]:
                    rows.append(self.streams[source].row(cursors[source]))
                    cursors[source] += 1
                last = batch + 1 == self.accumulate
                yield BatchPlan(
                    rows, targets, end if last else replace(position, batches=batch + 1)
                )
            position = end

    def settled(self, position: Position) -> Position:
        """The same place as the start of a step, for a run that goes on with other sizes."""
        taken = position.batches * self.size * self.world_size
        return self._after(position, self._sources(position, taken))

    def _sources(self, position: Position, count: int) -> list[int]:
        if self.weights:
            return mixing.draw(self.weights, position.drawn, count)
        size = self.streams[0].size
        return [0] * min(count, size - position.cursors[0] % size)

    def _after(self, position: Position, sources: list[int]) -> Position:
        counts = [sources.count(source) for source in range(len(self.streams))]
        cursors = tuple(map(sum, zip(position.cursors, counts, strict=True)))
        drawn = tuple(map(sum, zip(position.drawn, counts, strict=True)))
        return Position(cursors, drawn if self.weights else position.drawn)
