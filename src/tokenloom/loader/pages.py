"""A page: neighbouring rows, planned together, since that costs little more than planning one.

Counting its labels needs only the index. Laying it out, which is to find where each piece's tokens
lie, is done apart, and only for the rows that this rank serves.
"""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass
from itertools import pairwise

import numpy as np

from tokenloom.core.arrays import Array, Ragged, offsets_of
from tokenloom.loader.blocks import Block, Unit
from tokenloom.loader.pieces import (
    COLUMNS,
    EXAMPLE,
    LENGTH,
    SHARD,
    START,
    STORE,
    TOKEN,
    PieceReader,
)
from tokenloom.training.objectives.base import Objective

_PIECES_AT_ONCE = 8192


@dataclass(eq=False)
class Page:
    """The rows from the cursor `first`, with the `groups` of each.

    `numbers` are those of the source's stores among the reader's.
    """

    read: PieceReader
    numbers: range
    objective: Objective
    block: Block
    epoch: int
    first: int
    groups: Ragged

    def __post_init__(self) -> None:
        self.stop = self.first + len(self.groups)
        self.pieces = self.block.groups.pieces_in(self.groups)
        self._targets: list[int] | None = None
        self._amounts: dict[Unit, Array] = {}
        self._laid_out: dict[int, Array] = {}

    def targets(self, start: int, stop: int) -> int:
        """The objective's, in the rows between two cursors."""
        if self._targets is None:
            running = self.groups.offsets if self.objective.counts_groups else self.running_labels()
            self._targets = running.tolist()
        return self._targets[stop - self.first] - self._targets[start - self.first]

    def running_labels(self) -> Array:
        """The count of labels before each row, as they are served."""
        every = self.pieces.values
        counts = map(self._labels_of, np.array_split(every, len(every) // _PIECES_AT_ONCE + 1))
        running: Array = offsets_of(np.concatenate(list(counts)))[self.pieces.offsets]
        return running

    def amounts(self, unit: Unit) -> Array:
        """How many examples, tokens or stored labels each row holds."""
        if unit not in self._amounts:
            every, own = self.block.groups.pieces, self.pieces
            if unit == "tokens":
                own = Ragged(self.objective.sizes(every.take(own.values)), own.offsets)
            elif unit == "labels":
                own = Ragged(every.targets[own.values], own.offsets)
            self._amounts[unit] = own.lengths if unit == "examples" else own.sums()
        return self._amounts[unit]

    def tables(self, cursors: Sequence[int], *, lays_out_ahead: bool) -> list[Array]:
        """For each of those rows, a table with a line for each piece.

        With `lays_out_ahead`, the rows after them are laid out too, and kept for the next call.
        """
        rows, known = [cursor - self.first for cursor in cursors], self._laid_out
        if rows[0] not in known or rows[-1] not in known or not lays_out_ahead:
            offsets = self.pieces.offsets
            stop = min(offsets.searchsorted(offsets[rows[-1]] + _PIECES_AT_ONCE), len(self.pieces))
            chosen = np.arange(rows[0], stop) if lays_out_ahead else np.array(rows)
            own = self.pieces.take(chosen)
            table, spans = self._table(own.values), pairwise(own.offsets.tolist())
            known = {row: table[a:b] for row, (a, b) in zip(chosen.tolist(), spans, strict=True)}
            self._laid_out = known if lays_out_ahead else {}
        return [known[row] for row in rows]

    def _labels_of(self, pieces: Array) -> Array:
        stored = self.block.groups.pieces.targets[pieces]
        return self.objective.count_targets(stored, lambda: self.read(self._table(pieces)))

    def _table(self, pieces: Array) -> Array:
        known = self.block.groups.pieces
        examples, starts = known.locate(pieces)
        table = np.empty((len(examples), len(COLUMNS)), np.int64)
        stores, table[:, EXAMPLE] = self.block.locate(examples)
        table[:, STORE] = stores + self.numbers[0]
        table[:, START], table[:, LENGTH] = starts, known.lengths[pieces]
        for number in np.flatnonzero(np.bincount(stores)).tolist():
            own = stores == number
            store = self.read.stores[self.numbers[number]]
            shards, firsts = store.token_places(table[own, EXAMPLE])
            table[own, SHARD], table[own, TOKEN] = shards, firsts + starts[own]
        return table
