"""An epoch as a sequence of groups: packed rows, single padded rows, or whole bucketed batches.

A plan is two methods, length and look-up, with no state. Any group of any epoch can be asked for,
which is why resuming takes no time. A key of None means unshuffled.
"""

from __future__ import annotations

from collections.abc import Callable
from dataclasses import dataclass
from typing import Literal, Protocol

import numpy as np

from tokenloom.arrays import Array, Ragged, offsets_of
from tokenloom.loader.bucketing import bucket
from tokenloom.loader.packing import pack, remix
from tokenloom.loader.shapes import Shapes
from tokenloom.shuffling import key_of, permute, scramble, shuffled

Batching = Literal["pack", "pad", "bucket"]

_FEW_OF_A_LENGTH = 8
_MOST_TO_REMIX = 50_000
_UNSHUFFLED_WINDOW = 10_000
_MOST_UNSHUFFLED_WINDOWS = 32


class Plan(Protocol):
    def __len__(self) -> int: ...

    def groups(self, numbers: Array, key: int | None) -> Ragged:
        """The pieces of the groups `numbers`, which ascend, in the epoch of `key`."""


@dataclass(frozen=True)
class Grouping:
    """`room` is a packed row's length, or a bucketed batch's `max_tokens`."""

    batching: Batching
    room: int = 0
    max_examples: int | None = None

    def plan(self, lengths: Array, *, shuffle: bool, window: int | None) -> Plan:
        if not shuffle and not window and self.batching != "pad":
            window = max(_UNSHUFFLED_WINDOW, -(-len(lengths) // _MOST_UNSHUFFLED_WINDOWS))
        if window and window < len(lengths):
            return _Windowed(lengths, window, self._whole)
        return self._whole(lengths)

    def _whole(self, lengths: Array) -> Plan:
        return _Single(len(lengths)) if self.batching == "pad" else _Dealt(lengths, self)


@dataclass(frozen=True)
class _Single:
    size: int

    def __len__(self) -> int:
        return self.size

    def groups(self, numbers: Array, key: int | None) -> Ragged:
        pieces = numbers if key is None else permute(numbers, self.size, key)
        return Ragged(pieces, np.arange(len(pieces) + 1))


class _Dealt:
    """Shapes, into which the pieces of each length are dealt anew each epoch."""

    def __init__(self, lengths: Array, grouping: Grouping) -> None:
        self._lengths, self._room = lengths, grouping.room
        histogram = np.bincount(lengths)
        distinct = np.flatnonzero(histogram)
        self._counts = histogram[distinct]
        self._starts = offsets_of(self._counts)
        self._shapes: Shapes
        if grouping.batching == "pack":
            self._shapes = pack(distinct, self._counts, grouping.room)
        else:
            self._shapes = bucket(distinct, self._counts, grouping.room, grouping.max_examples)
        few = len(lengths) <= min(_FEW_OF_A_LENGTH * len(distinct), _MOST_TO_REMIX)
        self._remixes = few and grouping.batching == "pack"
        self._by_length: Array | None = None
        self._epoch: tuple[int | None, Ragged] | None = None

    def __len__(self) -> int:
        return len(self._shapes)

    def groups(self, numbers: Array, key: int | None) -> Ragged:
        if key is not None and not self._remixes:
            return self._deal(numbers, key)
        if (epoch := self._epoch) is None or epoch[0] != key:
            every = self._deal(np.arange(len(self)), key)
            whole = (
                _in_input_order(every)
                if key is None
                else remix(every, self._lengths, self._room, key)
            )
            epoch = self._epoch = key, whole
        return epoch[1].take(numbers)

    def _deal(self, numbers: Array, key: int | None) -> Ragged:
        if self._by_length is None:
            # On 16 bits NumPy's stable sort is a radix sort.
            narrow = self._lengths.astype(np.min_scalar_type(self._lengths.max()), copy=False)
            self._by_length = narrow.argsort(kind="stable").astype(np.min_scalar_type(len(narrow)))
        slots = self._shapes.take(numbers if key is None else permute(numbers, len(self), key))
        places = slots.values
        if key is not None:
            kinds = self._starts.searchsorted(places, "right") - 1
            starts = self._starts[kinds]
            places = starts + permute(places - starts, self._counts[kinds], scramble(kinds, key))
        return Ragged(self._by_length[places].astype(np.int64), slots.offsets)


def _in_input_order(groups: Ragged) -> Ragged:
    """Each group's pieces in order, and the groups in the order of their first."""
    owners = np.repeat(np.arange(len(groups)), groups.lengths)
    tidy = Ragged(groups.values[np.lexsort((groups.values, owners))], groups.offsets)
    return tidy.take(tidy.values[tidy.starts].argsort())


class _Windowed:
    """Runs of neighbouring pieces, each planned by itself, and served one after another."""

    def __init__(self, lengths: Array, size: int, plan_of: Callable[[Array], Plan]) -> None:
        self._lengths, self._size, self._plan_of = lengths, size, plan_of
        self._open: tuple[int, Plan] | None = None
        self._sizes = np.array([len(self._plan(n)) for n in range(-(-len(lengths) // size))])

    def __len__(self) -> int:
        return int(self._sizes.sum())

    def groups(self, numbers: Array, key: int | None) -> Ragged:
        count = len(self._sizes)
        order = np.arange(count) if key is None else shuffled(count, key)
        firsts = offsets_of(self._sizes[order])
        turns = firsts.searchsorted(numbers, "right") - 1
        parts = []
        for turn in np.unique(turns).tolist():
            window = int(order[turn])
            own_key = None if key is None else key_of(key, window)
            found = self._plan(window).groups(numbers[turns == turn] - firsts[turn], own_key)
            parts.append(Ragged(found.values + window * self._size, found.offsets))
        return Ragged.concatenate(parts)

    def _plan(self, window: int) -> Plan:
        if (last := self._open) is None or last[0] != window:
            last = self._open = (
                window,
                self._plan_of(self._lengths[window * self._size :][: self._size]),
            )
        return last[1]
