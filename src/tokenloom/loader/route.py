"""The route through a source's blocks, epoch after epoch, and where a cursor lies on it.

A block's rows are counted only when the route comes to it. So a run starts, and resumes from a
saved visit, without a look at any other block.
"""

from __future__ import annotations

from collections import Counter
from typing import NamedTuple

from tokenloom.core.shuffling import key_of, shuffled
from tokenloom.loader.blocks import Blocks


class Visit(NamedTuple):
    """The block that is `turn`-th in an epoch, whose first row has the cursor `first`."""

    epoch: int
    turn: int
    first: int


class Route:
    """With no `seed`, nothing is shuffled. `number` tells apart the sources that share one."""

    def __init__(self, blocks: Blocks, seed: int | None, number: int) -> None:
        self.blocks, self._seed, self._number = blocks, seed, number
        self.last = Visit(0, 0, 0)
        """The visit that was last found. A search starts from there."""
        self._order = -1, list(range(len(blocks)))
        self._totals: Counter[str] | None = None

    @property
    def is_measured(self) -> bool:
        return len(self.blocks.measured) == len(self.blocks)

    @property
    def totals(self) -> Counter[str]:
        """An epoch's. The first time, this opens every block that has not been open."""
        if self._totals is None:
            every = (self.blocks.measure(number).totals for number in range(len(self.blocks)))
            self._totals = sum(every, Counter())
        return self._totals

    def block_of(self, visit: Visit) -> int:
        epoch, order = self._order
        if self._seed is not None and epoch != visit.epoch and len(order) > 1:
            key = key_of("blocks", self._seed, self._number, visit.epoch)
            order = shuffled(len(order), key).tolist()
            self._order = visit.epoch, order
        return order[visit.turn]

    def shuffle_key(self, visit: Visit) -> int | None:
        """What shuffles the block's rows on this visit."""
        if self._seed is None:
            return None
        key = key_of("epoch", self._seed, self._number, visit.epoch)
        return key if self.blocks.is_whole else key_of(key, visit.turn)

    def totals_of(self, visit: Visit) -> Counter[str]:
        return self.blocks.measure(self.block_of(visit)).totals

    def end_of(self, visit: Visit) -> int:
        return visit.first + self.totals_of(visit)["rows"]

    def visit_at(self, cursor: int) -> Visit:
        # From whichever is nearer: the last visit, or the start.
        visit = self.last if 2 * cursor >= self.last.first else Visit(0, 0, 0)
        while not visit.first <= cursor < self.end_of(visit):
            if self.is_measured and (epoch := cursor // self.totals["rows"]) != visit.epoch:
                visit = Visit(epoch, 0, epoch * self.totals["rows"])
            else:
                visit = self._before(visit) if cursor < visit.first else self._after(visit)
        self.last = visit
        return visit

    def rows_left(self, cursor: int, most: int) -> int:
        """In the cursor's epoch, counted no further than `most`."""
        visit = self.visit_at(cursor)
        while (left := self.end_of(visit) - cursor) < most and visit.turn + 1 < len(self.blocks):
            visit = self._after(visit)
        return min(left, most)

    def _after(self, visit: Visit) -> Visit:
        epochs, turn = divmod(visit.turn + 1, len(self.blocks))
        return Visit(visit.epoch + epochs, turn, self.end_of(visit))

    def _before(self, visit: Visit) -> Visit:
        epochs, turn = divmod(visit.turn - 1, len(self.blocks))
        earlier = Visit(visit.epoch + epochs, turn, 0)
        return earlier._replace(first=visit.first - self.totals_of(earlier)["rows"])
