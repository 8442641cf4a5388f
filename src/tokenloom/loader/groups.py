"""Groups: what the planner places, each known to it by one integer, its cost.

A group is the examples of one record. Where the objective lets them be parted, each piece of each
example is a group by itself. Under "tree" they stay together as far as a row can hold them.
"""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np

from tokenloom.core.arrays import Array, Ragged, offsets_of, ranges
from tokenloom.core.overflow import Pieces
from tokenloom.core.trees import parted
from tokenloom.loader.plans import RowRule
from tokenloom.store.store import Store
from tokenloom.training.objectives.base import NO_LIMIT, Objective


@dataclass(frozen=True)
class Groups:
    """Group `i` is the pieces from `offsets[i]` to `offsets[i + 1]`, or else piece `i` alone."""

    pieces: Pieces
    costs: Array
    offsets: Array | None = None

    def __len__(self) -> int:
        return len(self.costs)

    def pieces_in(self, rows: Ragged) -> Ragged:
        """From the groups of each row, its pieces."""
        if self.offsets is None:
            return rows
        firsts = self.offsets[rows.values]
        counts = self.offsets[rows.values + 1] - firsts
        return Ragged(ranges(firsts, counts), offsets_of(counts)[rows.offsets])

    @classmethod
    def joined(cls, parts: Sequence[Groups], stores: Sequence[Store]) -> Groups:
        """Those of several stores, whose examples are then numbered end to end."""
        if len(parts) == 1:
            return parts[0]
        pieces = Pieces.joined([part.pieces for part in parts], [len(each) for each in stores])
        costs = np.concatenate([part.costs for part in parts])
        if parts[0].offsets is None:
            return cls(pieces, costs)
        counts = [np.diff(part.offsets) for part in parts if part.offsets is not None]
        return cls(pieces, costs, offsets_of(np.concatenate(counts)))


def groups_of(store: Store, objective: Objective, rule: RowRule) -> Groups:
    """What remains of a store once all is made to fit."""
    if rule.batching == "tree":
        return _trees_of(store, objective, rule.room)
    if not objective.keeps_groups_whole:
        pieces = objective.fit(store, rule.limit or NO_LIMIT)
        return Groups(pieces, objective.sizes(pieces))
    whole, offsets = objective.fit(store, NO_LIMIT), store.group_offsets
    if not len(whole):
        return Groups(whole, whole.lengths, offsets)
    sizes = Ragged(objective.sizes(whole).astype(np.int64), offsets)
    costs = objective.group_costs(sizes, rule.batching)
    fits = np.maximum.reduceat(sizes.values, sizes.starts) <= (rule.limit or NO_LIMIT)
    if rule.batching != "pad":
        fits &= costs <= rule.room
    kept = whole.take(np.flatnonzero(np.repeat(fits, sizes.lengths)))
    return Groups(kept, costs[fits], offsets_of(sizes.lengths[fits]))


def _trees_of(store: Store, objective: Objective, room: int) -> Groups:
    """Each record costs its distinct tokens. Only one of several examples has to be read."""
    whole = objective.keeps_groups_whole
    pieces = objective.fit(store, NO_LIMIT if whole else room)
    examples, starts = pieces.locate(np.arange(len(pieces)))
    records = store.group_offsets
    if store.spec.hashes_prompts and not whole:
        hashes = store.hashes
        records = np.flatnonzero(np.r_[True, hashes[1:] != hashes[:-1], True])
    bounds, several = examples.searchsorted(records), np.flatnonzero(np.diff(records) > 1)
    order, costs = np.arange(len(pieces)), pieces.lengths.astype(np.int64)
    opens = np.ones(len(pieces), bool)
    for first, stop in zip(bounds[several].tolist(), bounds[several + 1].tolist(), strict=True):
        rows = [store.ids_of(examples[n])[starts[n] :][: costs[n]] for n in range(first, stop)]
        at, opens[first:stop] = first, False
        for members, size in parted(rows, NO_LIMIT if whole else room):
            order[at : at + len(members)] = np.add(members, first)
            opens[at], costs[at] = True, size
            at += len(members)
    counts = np.diff(np.flatnonzero(opens), append=len(pieces))
    fits = costs[opens] <= room
    return Groups(
        pieces.take(order[np.repeat(fits, counts)]), costs[opens][fits], offsets_of(counts[fits])
    )


def prompts_of(store: Store, rule: RowRule) -> Groups:
    """For generation only the context must fit, and it is never cut."""
    lengths, limit = store.lengths, rule.limit or NO_LIMIT
    for long in np.flatnonzero(lengths > limit):
        lengths[long] = store[long]["context_length"]
    pieces = Pieces(lengths, store.targets).take(np.flatnonzero(lengths <= limit))
    return Groups(pieces, pieces.lengths)
