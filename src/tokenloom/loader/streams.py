"""One source's rows, epoch after epoch, addressed by a single cursor."""

from __future__ import annotations

from dataclasses import dataclass
from typing import NamedTuple

import numpy as np

from tokenloom.core.arrays import Array, Ragged, offsets_of
from tokenloom.core.shuffling import key_of
from tokenloom.loader.groups import Groups
from tokenloom.loader.pieces import EXAMPLE, LENGTH, SHARD, START, STORE, TOKEN, PieceReader
from tokenloom.loader.plans import Plan
from tokenloom.training.objectives.base import Objective

# Planning costs about the same for one row as for thousands of pieces.
_PIECES_A_PAGE = 8192
_PAGES_KEPT = 4


class PlannedRow(NamedTuple):
    """A row, or a bucketed batch. `table` has a line for each piece."""

    table: Array
    epoch: int


class PlannedPage(NamedTuple):
    """Neighbouring rows, planned together."""

    table: Array
    offsets: list[int]
    targets: list[int]
    """The running total before each row."""


@dataclass(eq=False)
class SourceStream:
    """`numbers` are those of the source's stores among the reader's. No `seed`, no shuffling."""

    read: PieceReader
    numbers: range
    objective: Objective
    groups: Groups
    plan: Plan
    seed: int | None

    def __post_init__(self) -> None:
        self.size = len(self.plan)
        self._starts = offsets_of([len(self.read.stores[number]) for number in self.numbers])
        self.page_size = max(1, _PIECES_A_PAGE * self.size // len(self.groups.pieces))
        self._pages: dict[tuple[int, int], PlannedPage] = {}

    def row(self, cursor: int) -> PlannedRow:
        page, place = self._page_at(cursor)
        return PlannedRow(
            page.table[page.offsets[place] : page.offsets[place + 1]], cursor // self.size
        )

    def targets(self, cursor: int, count: int) -> int:
        """The targets in `count` rows from `cursor`."""
        total = 0
        while count:
            page, place = self._page_at(cursor)
            taken = min(count, len(page.targets) - 1 - place)
            total += page.targets[place + taken] - page.targets[place]
            cursor, count = cursor + taken, count - taken
        return total

    def planned(self, epoch: int, start: int, stop: int) -> Ragged:
        """The groups of an epoch's rows from `start` to `stop`."""
        key = None if self.seed is None else key_of("epoch", self.seed, self.numbers[0], epoch)
        return self.plan.rows(np.arange(start, min(stop, self.size)), key)

    def targets_of(self, pieces: Array) -> Array:
        stored = self.groups.pieces.targets[pieces]
        return self.objective.count_targets(stored, lambda: self.read(self._table(pieces)))

    def _page_at(self, cursor: int) -> tuple[PlannedPage, int]:
        epoch, position = divmod(cursor, self.size)
        number, place = divmod(position, self.page_size)
        if (page := self._pages.get((epoch, number))) is None:
            first = position - place
            planned = self.planned(epoch, first, first + self.page_size)
            rows, targets = self.groups.pieces_in(planned), planned.offsets
            if not self.objective.counts_groups:
                targets = offsets_of(self.targets_of(rows.values))[rows.offsets]
            page = PlannedPage(self._table(rows.values), rows.offsets.tolist(), targets.tolist())
            # Replaced, not changed, since an abandoned iterator's thread may still be reading it.
            self._pages = dict([*self._pages.items(), ((epoch, number), page)][-_PAGES_KEPT:])
        return page, place

    def _table(self, pieces: Array) -> Array:
        examples, starts = self.groups.pieces.locate(pieces)
        stores = self._starts.searchsorted(examples, "right") - 1
        table = np.empty((len(examples), 6), np.int64)
        table[:, STORE], table[:, EXAMPLE] = (
            stores + self.numbers[0],
            examples - self._starts[stores],
        )
        table[:, START], table[:, LENGTH] = starts, self.groups.pieces.lengths[pieces]
        for number in np.unique(table[:, STORE]).tolist():
            own = table[:, STORE] == number
            shards, firsts = self.read.stores[number].token_places(table[own, EXAMPLE])
            table[own, SHARD], table[own, TOKEN] = shards, firsts + starts[own]
        return table
