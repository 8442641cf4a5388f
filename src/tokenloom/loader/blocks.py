"""Blocks: the parts of a source that are planned one at a time.

Under `plan="whole"` a source is one block. Under "blocks", each is a few of its shards, whose
indexes are read when the block is opened and let go afterwards. Shuffled, a block takes its shards
from all over the source, so that one which is sorted still comes mixed:

    shard   0 1 2 3 4 5 6 7
    block   0 1 2 0 1 2 0 1
"""

from __future__ import annotations

from collections import Counter
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass, field
from functools import cached_property
from typing import Any, Literal, NamedTuple

import numpy as np

from tokenloom.core.arrays import Array, offsets_of
from tokenloom.core.shuffling import key_of
from tokenloom.loader.groups import Groups
from tokenloom.loader.overflow import Cuts, fit_stores
from tokenloom.loader.plans import Plan, RowRule
from tokenloom.store.store import Store
from tokenloom.training.objectives.base import Objective

Planning = Literal["auto", "whole", "blocks"]
Unit = Literal["rows", "examples", "tokens", "labels"]

# Saved states rest on all of these.
MOST_FOR_WHOLE = 20_000_000
_EXAMPLES_A_BLOCK = 1 << 20
_EXAMPLES_IN_ALL_SOURCES = 1 << 25
_BYTES_A_BLOCK = 1 << 31
_SHARDS_A_BLOCK = 1024


class ShardRuns(NamedTuple):
    """Some of a source's shards, in order. Each holds a run of its store's examples."""

    stores: Array
    shards: Array
    firsts: Array
    counts: Array
    bytes: Array

    @classmethod
    def of(cls, stores: Sequence[Store]) -> ShardRuns:
        columns: list[Any] = []
        for number, store in enumerate(stores):
            starts, sizes = store.shard_starts, [e.bytes for e in store.manifest.shards if e.file]
            own = np.arange(len(sizes))
            columns.append([np.full_like(own, number), own, starts[:-1], np.diff(starts), sizes])
        every = cls(*np.hstack(columns).astype(np.int64))
        return every.take(every.counts > 0)

    def take(self, chosen: Array | slice) -> ShardRuns:
        return ShardRuns(*(column[chosen] for column in self))

    def by_store(self) -> dict[int, list[int]]:
        return {n: self.shards[self.stores == n].tolist() for n in np.unique(self.stores).tolist()}

    def parts(self, stores: Sequence[Store]) -> list[Store]:
        return [stores[number].part(shards) for number, shards in self.by_store().items()]

    def divided(self, sources: int, *, spread: bool, least: int = 0) -> list[ShardRuns]:
        """Into blocks, of `least` examples or more. Many sources share the memory between them."""
        examples, shards = int(self.counts.sum()), len(self.counts)
        size = min(_EXAMPLES_A_BLOCK, _EXAMPLES_IN_ALL_SOURCES // sources)
        count = max(examples / size, self.bytes.sum() / _BYTES_A_BLOCK, shards / _SHARDS_A_BLOCK)
        count = max(min(int(np.ceil(count)), shards, examples // max(least, 1)), 1)
        if spread:
            return [self.take(slice(number, None, count)) for number in range(count)]
        return [self.take(own) for own in np.array_split(np.arange(shards), count)]


@dataclass(frozen=True)
class Block:
    """A block that is open. Its examples are numbered from 0, through its shards in order."""

    number: int
    runs: ShardRuns
    groups: Groups
    plan: Plan

    def locate(self, examples: Array) -> tuple[Array, Array]:
        """For each, its store among the source's, and its number there."""
        starts = offsets_of(self.runs.counts)
        runs = starts.searchsorted(examples, "right") - 1
        return self.runs.stores[runs], examples + (self.runs.firsts - starts[:-1])[runs]


class Measure(NamedTuple):
    """What is remembered of a block once it has been open."""

    totals: Counter[str]
    """In each `Unit`."""
    cuts: Cuts


@dataclass(eq=False)
class Blocks:
    """One source's blocks. With no `objective`, they hold its prompts."""

    stores: Sequence[Store]
    objective: Objective | None
    rule: RowRule
    shuffle: bool
    window: int | None
    members: list[ShardRuns]
    is_whole: bool
    on_cuts: Callable[[Cuts], None] | None = None
    """Told what fitting costs in each block, the first time that it is opened."""
    measured: dict[int, Measure] = field(default_factory=dict)

    def __post_init__(self) -> None:
        self._open: Block | None = None
        self._previous: ShardRuns | None = None

    def __len__(self) -> int:
        return len(self.members)

    @cached_property
    def digest(self) -> str:
        """Changes if other examples come to share a block."""
        return f"{key_of(*(each.firsts.tolist() for each in self.members)):016x}"

    def parts(self, runs: ShardRuns) -> Sequence[Store]:
        return self.stores if self.is_whole or not len(runs.counts) else runs.parts(self.stores)

    def each_in(self, members: Sequence[ShardRuns]) -> Iterator[Sequence[Store]]:
        """The parts of each, which are closed before the next."""
        for runs in members:
            yield self.parts(runs)
            self._release(runs)

    def cuts(self) -> Cuts:
        """Those of a whole epoch. This opens every block that has not been open."""
        return sum((self.measure(number).cuts for number in range(len(self))), Cuts())

    def measure(self, number: int) -> Measure:
        if number not in self.measured:
            self.open(number)
        return self.measured[number]

    def open(self, number: int) -> Block:
        last = self._open
        if last and last.number == number:
            return last
        # The last block's shards stay open a while, since its final rows are still to be read.
        if self._previous:
            self._release(self._previous)
        self._previous = last.runs if last else None
        runs = self.members[number]
        groups, cuts = fit_stores(self.parts(runs), self.objective, self.rule)
        plan = self.rule.plan(
            groups.costs, shuffle=self.shuffle, window=self.window, in_lots=not self.is_whole
        )
        if number not in self.measured:
            pieces = groups.pieces
            sizes = self.objective.sizes(pieces) if self.objective else pieces.lengths
            totals = Counter(rows=len(plan), examples=len(pieces), tokens=int(sizes.sum()))
            totals["labels"] = int(pieces.targets.sum())
            self.measured[number] = Measure(totals, cuts)
            if self.on_cuts:
                self.on_cuts(cuts)
        block = self._open = Block(number, runs, groups, plan)
        return block

    def _release(self, runs: ShardRuns) -> None:
        for number, shards in () if self.is_whole else runs.by_store().items():
            self.stores[number].release(shards)
