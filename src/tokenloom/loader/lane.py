"""A lane: one source's groups, epoch after epoch, addressed by a single cursor."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np

from tokenloom.arrays import Array, Ragged, offsets_of
from tokenloom.fitting import Pieces
from tokenloom.loader.plans import Plan
from tokenloom.shuffling import key_of
from tokenloom.store.store import Store

# Planning costs about the same for one group as for thousands of pieces.
_PIECES_A_PAGE = 8192
_PAGES_KEPT = 4


class Group(NamedTuple):
    """A row, or a bucketed batch. `table` has a line for each piece, with the columns below."""

    table: Array
    epoch: int


STORE, EXAMPLE, START, LENGTH, SHARD, TOKEN = range(6)
"""The store's number, the example's, the piece's place in it, and where its tokens lie."""


@dataclass(frozen=True)
class _Page:
    table: Array
    offsets: list[int]
    targets: list[int]
    """The running total before each group."""


class Lane:
    """`first` is the loader's number for the first of `stores`. No `seed`, no shuffling."""

    def __init__(
        self, stores: Sequence[Store], first: int, pieces: Pieces, plan: Plan, seed: int | None
    ) -> None:
        self.stores, self.pieces, self.plan = stores, pieces, plan
        self._first, self._seed = first, seed
        self.size = len(plan)
        self._starts = offsets_of([len(store) for store in stores])
        self._page_size = max(1, _PIECES_A_PAGE * self.size // len(pieces))
        self._pages: dict[tuple[int, int], _Page] = {}

    def key(self, epoch: int) -> int | None:
        return None if self._seed is None else key_of("epoch", self._seed, self._first, epoch)

    def group(self, cursor: int) -> Group:
        page, place = self._page_at(cursor)
        return Group(page.table[page.offsets[place] : page.offsets[place + 1]], cursor // self.size)

    def targets(self, cursor: int, count: int) -> int:
        """The labels in `count` groups from `cursor`."""
        total = 0
        while count:
            page, place = self._page_at(cursor)
            taken = min(count, len(page.targets) - 1 - place)
            total += page.targets[place + taken] - page.targets[place]
            cursor, count = cursor + taken, count - taken
        return total

    def _page_at(self, cursor: int) -> tuple[_Page, int]:
        epoch, position = divmod(cursor, self.size)
        number, place = divmod(position, self._page_size)
        if (page := self._pages.get((epoch, number))) is None:
            numbers = np.arange(
                position - place, min(position - place + self._page_size, self.size)
            )
            page = self._lay_out(self.plan.groups(numbers, self.key(epoch)))
            # Replaced, not changed, since an abandoned iterator's thread may still be reading it.
            self._pages = dict([*self._pages.items(), ((epoch, number), page)][-_PAGES_KEPT:])
        return page, place

    def _lay_out(self, groups: Ragged) -> _Page:
        examples, starts = self.pieces.locate(groups.values)
        stores = self._starts.searchsorted(examples, "right") - 1
        table = np.empty((len(examples), 6), np.int64)
        table[:, STORE], table[:, EXAMPLE] = stores + self._first, examples - self._starts[stores]
        table[:, START], table[:, LENGTH] = starts, self.pieces.lengths[groups.values]
        for number in np.unique(stores).tolist():
            own = stores == number
            shards, firsts = self.stores[number].token_places(table[own, EXAMPLE])
            table[own, SHARD], table[own, TOKEN] = shards, firsts + starts[own]
        targets = offsets_of(self.pieces.targets[groups.values])[groups.offsets]
        return _Page(table, groups.offsets.tolist(), targets.tolist())
