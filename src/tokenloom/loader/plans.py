"""An epoch as a sequence of rows: packed rows, single padded rows, or whole bucketed batches.

A plan is two methods, length and look-up, with no state. Any row of any epoch can be asked for,
which is why resuming takes no time. A key of None means unshuffled.
"""

from __future__ import annotations

from collections.abc import Callable
from dataclasses import dataclass
from functools import partial
from typing import Literal, Protocol

import numpy as np

from tokenloom.core.arrays import Array, Ragged, offsets_of
from tokenloom.core.shuffling import Permutations, key_of, permute, scramble, shuffled
from tokenloom.loader.bucketing import bucket
from tokenloom.loader.packing import pack, pack_in_lots, remix
from tokenloom.loader.shapes import Shapes

Batching = Literal["pack", "tree", "pad", "bucket"]

_FEW_OF_A_LENGTH = 8
_MOST_TO_REMIX = 50_000
_UNSHUFFLED_WINDOW = 10_000
_MOST_UNSHUFFLED_WINDOWS = 32


class Plan(Protocol):
    def __len__(self) -> int: ...

    def rows(self, numbers: Array, key: int | None) -> Ragged:
        """The groups of the rows `numbers`, which ascend, in the epoch of `key`."""


@dataclass(frozen=True)
class RowRule:
    """How groups are put into rows. Under "bucket", the planner's row is a whole batch."""

    batching: Batching
    seq_len: int | None = None
    max_tokens: int | None = None
    max_examples: int | None = None

    @property
    def shares_rows(self) -> bool:
        """Whether a row holds several examples."""
        return self.batching in ("pack", "tree")

    @property
    def room(self) -> int:
        """What the costs in a row may come to."""
        return self.max_tokens or self.seq_len or 0

    @property
    def limit(self) -> int | None:
        """The most tokens in one example."""
        return min(filter(None, (self.seq_len, self.max_tokens)), default=None)

    @property
    def limiting(self) -> str:
        """The argument that sets `limit`."""
        return "seq_len" if self.limit == self.seq_len else "max_tokens"

    def plan(
        self, costs: Array, *, shuffle: bool, window: int | None, in_lots: bool = False
    ) -> Plan:
        """`in_lots` lets groups of nearly equal cost take each other's places in packed rows."""
        whole = partial(self._whole, in_lots=in_lots)
        if not shuffle and not window and self.batching != "pad":
            window = max(_UNSHUFFLED_WINDOW, -(-len(costs) // _MOST_UNSHUFFLED_WINDOWS))
        return (
            WindowedPlan(costs, window, whole) if window and window < len(costs) else whole(costs)
        )

    def _whole(self, costs: Array, *, in_lots: bool) -> Plan:
        if self.batching == "pad" or not len(costs):
            return OneEachPlan(len(costs))
        return HistogramPlan(costs, self, in_lots=in_lots)


@dataclass(frozen=True)
class OneEachPlan:
    size: int

    def __len__(self) -> int:
        return self.size

    def rows(self, numbers: Array, key: int | None) -> Ragged:
        groups = numbers if key is None else permute(numbers, self.size, key)
        return Ragged(groups, np.arange(len(groups) + 1))


class HistogramPlan:
    """Shapes, into which the groups of each cost are dealt anew each epoch."""

    def __init__(self, costs: Array, rule: RowRule, *, in_lots: bool) -> None:
        self._costs, self._room = costs, rule.room
        histogram = np.bincount(costs)
        distinct = np.flatnonzero(histogram)
        self._counts = histogram[distinct]
        self._shapes: Shapes
        if not rule.shares_rows:
            self._shapes = bucket(distinct, self._counts, rule.room, rule.max_examples)
        elif in_lots:
            self._shapes, self._counts = pack_in_lots(distinct, self._counts, rule.room)
        else:
            self._shapes = pack(distinct, self._counts, rule.room)
        self._starts = offsets_of(self._counts)
        few = len(costs) <= min(_FEW_OF_A_LENGTH * len(self._counts), _MOST_TO_REMIX)
        self._remixes = few and rule.shares_rows
        # The copies of a packed shape have the same costs, which spares a search for each group.
        self._kinds = self._kinds_of(self._shapes.places.values) if rule.shares_rows else None
        self._by_cost: Array | None = None
        self._last_shuffles: tuple[int, Permutations] | None = None
        self._epoch: tuple[int | None, Ragged] | None = None

    def __len__(self) -> int:
        return len(self._shapes)

    def rows(self, numbers: Array, key: int | None) -> Ragged:
        if key is not None and not self._remixes:
            return self._deal(numbers, key)
        if (epoch := self._epoch) is None or epoch[0] != key:
            every = self._deal(np.arange(len(self)), key)
            whole = (
                _in_input_order(every)
                if key is None
                else remix(every, self._costs, self._room, key)
            )
            epoch = self._epoch = key, whole
        return epoch[1].take(numbers)

    def _shuffles(self, key: int) -> Permutations:
        """Of the groups of each cost."""
        if (last := self._last_shuffles) is None or last[0] != key:
            keys = scramble(np.arange(len(self._counts)), key)
            last = self._last_shuffles = key, Permutations(self._counts, keys)
        return last[1]

    def _kinds_of(self, places: Array) -> Array:
        """The number of each one's cost, among the distinct costs."""
        return self._starts.searchsorted(places, "right") - 1

    def _deal(self, numbers: Array, key: int | None) -> Ragged:
        if self._by_cost is None:
            # On 16 bits NumPy's stable sort is a radix sort.
            narrow = self._costs.astype(np.min_scalar_type(self._costs.max()), copy=False)
            self._by_cost = narrow.argsort(kind="stable").astype(np.min_scalar_type(len(narrow)))
        numbers = numbers if key is None else permute(numbers, len(self), key)
        shaped, entries = self._shapes.take(numbers)
        places = shaped.values
        if key is not None:
            kinds = self._kinds_of(places) if self._kinds is None else self._kinds[entries]
            starts = self._starts[kinds]
            places = starts + self._shuffles(key)(places - starts, kinds)
        return Ragged(self._by_cost[places].astype(np.int64), shaped.offsets)


def _in_input_order(rows: Ragged) -> Ragged:
    """Each row's groups in order, and the rows in the order of their first."""
    owners = np.repeat(np.arange(len(rows)), rows.lengths)
    tidy = Ragged(rows.values[np.lexsort((rows.values, owners))], rows.offsets)
    return tidy.take(tidy.values[tidy.starts].argsort())


class WindowedPlan:
    """Runs of neighbouring groups, each planned by itself, and served one after another."""

    def __init__(self, costs: Array, size: int, plan_of: Callable[[Array], Plan]) -> None:
        self._costs, self._size, self._plan_of = costs, size, plan_of
        self._open: tuple[int, Plan] | None = None
        self._sizes = np.array([len(self._plan(n)) for n in range(-(-len(costs) // size))])

    def __len__(self) -> int:
        return int(self._sizes.sum())

    def rows(self, numbers: Array, key: int | None) -> Ragged:
        count = len(self._sizes)
        order = np.arange(count) if key is None else shuffled(count, key)
        firsts = offsets_of(self._sizes[order])
        turns = firsts.searchsorted(numbers, "right") - 1
        parts = []
        for turn in np.unique(turns).tolist():
            window = int(order[turn])
            own_key = None if key is None else key_of(key, window)
            found = self._plan(window).rows(numbers[turns == turn] - firsts[turn], own_key)
            parts.append(Ragged(found.values + window * self._size, found.offsets))
        return Ragged.concatenate(parts)

    def _plan(self, window: int) -> Plan:
        if (last := self._open) is None or last[0] != window:
            last = self._open = (
                window,
                self._plan_of(self._costs[window * self._size :][: self._size]),
            )
        return last[1]
