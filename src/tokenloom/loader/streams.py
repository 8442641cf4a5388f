"""One source's rows, epoch after epoch, addressed by a single cursor."""

from __future__ import annotations

from bisect import bisect_left
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np

from tokenloom.core.arrays import Array
from tokenloom.loader.blocks import Unit
from tokenloom.loader.pages import Page
from tokenloom.loader.pieces import PieceReader
from tokenloom.loader.route import Route
from tokenloom.training.objectives.base import Objective

_PIECES_A_PAGE = 32_768
_PAGES_KEPT = 16


class PlannedRow(NamedTuple):
    """A row, or a bucketed batch. `table` has a line for each piece."""

    table: Array
    epoch: int


@dataclass(eq=False)
class SourceStream:
    """`numbers` are those of the source's stores among the reader's."""

    read: PieceReader
    numbers: range
    objective: Objective
    route: Route

    def __post_init__(self) -> None:
        # Replaced, never changed, since an abandoned iterator's thread may still be reading it.
        self._pages: list[Page] = []

    @property
    def size(self) -> int:
        """The rows in an epoch."""
        return self.route.totals["rows"]

    def sweep(
        self, start: int, stop: int, wanted: Sequence[int], *, lays_out_ahead: bool
    ) -> tuple[int, list[PlannedRow]]:
        """The targets between two cursors, and the `wanted` rows among them, which ascend."""
        rows: list[PlannedRow] = []
        if not wanted and (page := self._page_at(start)).stop > stop:  # As most are, in a mixture.
            return page.targets(start, stop), rows
        targets = 0
        for page, first, last in self.pages(start, stop):
            targets += page.targets(first, last)
            if own := wanted[len(rows) : bisect_left(wanted, last)]:
                tables = page.tables(own, lays_out_ahead=lays_out_ahead)
                rows += [PlannedRow(table, page.epoch) for table in tables]
            if last == page.stop:
                self._pages = [each for each in self._pages if each.stop > last]
        return targets, rows

    def pages(self, start: int, stop: int) -> Iterator[tuple[Page, int, int]]:
        """Each page between two cursors, with the cursors that bound its share."""
        while start < stop:
            page = self._page_at(start)
            yield page, start, min(page.stop, stop)
            start = page.stop

    def amounts(self, unit: Unit, cursor: int, count: int) -> Array:
        """What each of `count` rows from `cursor` holds."""
        return np.concatenate(
            [
                page.amounts(unit)[first - page.first : last - page.first]
                for page, first, last in self.pages(cursor, cursor + count)
            ]
        )

    def mean(self, unit: Unit, cursor: int) -> float:
        """About what a row holds near `cursor`. Never 0."""
        totals = self.route.totals_of(self.route.visit_at(cursor))
        return max(totals[unit], 1) / totals["rows"]

    def rows_within(self, unit: Unit, start: int, halves: int) -> tuple[int, int]:
        """How many rows from `start` have their middles before `halves / 2`, and what they hold."""
        route, cursor, held = self.route, start, 0
        while True:
            visit, room = route.visit_at(cursor), (halves - 1) // 2 - held
            totals = route.totals_of(visit)
            if cursor == visit.first and totals[unit] <= room:
                times = 1
                if not visit.turn and route.is_measured and route.totals[unit] <= room:
                    totals, times = route.totals, room // route.totals[unit]
                cursor, held = cursor + times * totals["rows"], held + times * totals[unit]
                continue
            page = self._page_at(cursor)
            amounts = page.amounts(unit)[cursor - page.first :]
            count = int((2 * (held + amounts.cumsum()) - amounts).searchsorted(halves))
            cursor, held = cursor + count, held + int(amounts[:count].sum())
            self._pages = [page]
            if count < len(amounts):
                return cursor - start, held

    def _page_at(self, cursor: int) -> Page:
        for page in self._pages:
            if page.first <= cursor < page.stop:
                return page
        route = self.route
        visit = route.visit_at(cursor)
        block = route.blocks.open(route.block_of(visit))
        count = len(block.plan)
        size = max(1, _PIECES_A_PAGE * count // len(block.groups.pieces))
        start = (cursor - visit.first) // size * size
        groups = block.plan.rows(
            np.arange(start, min(start + size, count)), route.shuffle_key(visit)
        )
        page = Page(
            self.read, self.numbers, self.objective, block, visit.epoch, visit.first + start, groups
        )
        self._pages = [*self._pages[-_PAGES_KEPT:], page]
        return page
