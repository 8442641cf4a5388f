"""Which of a store's examples a view is to have: those named, or one side of a split."""

from __future__ import annotations

from typing import TYPE_CHECKING, Any

import numpy as np
from xxhash import xxh3_64_intdigest

from tokenloom.core import registry
from tokenloom.core.arrays import Array, Ragged
from tokenloom.core.errors import UsageError, quote
from tokenloom.core.options import check_names
from tokenloom.core.shuffling import scramble

if TYPE_CHECKING:
    from tokenloom.store.store import Store


def mask_of(store: Store, which: Any) -> Array:
    """From a mask, a slice, or the examples' numbers in any order."""
    count = len(store)
    if isinstance(which, slice):
        if (which.step or 1) < 0:
            raise UsageError("A view keeps the store's order, so its slice cannot go backwards.")
        which = np.arange(count)[which]
    given = np.asarray(sorted(which) if isinstance(which, set | frozenset) else which)
    if given.ndim != 1 or (given.size and given.dtype.kind not in "biu"):
        raise UsageError(f"select takes examples' numbers, or a bool for each, not {quote(which)}.")
    chosen = given if given.dtype == bool else _mask_of_numbers(given, count)
    if len(chosen) != count:
        raise UsageError(f"The mask has {len(chosen):,} entries for {count:,} examples.")
    if store.schema.with_role("side"):
        _refuse_parted(store, chosen)
    return chosen


def _mask_of_numbers(numbers: Array, count: int) -> Array:
    for beyond in numbers[(numbers >= count) | (numbers < -count)][:1]:
        raise IndexError(f"There is no example {beyond}: the store has {count:,}.")
    chosen = np.zeros(count, bool)
    chosen[numbers.astype(np.int64)] = True
    if chosen.sum() < len(numbers):
        raise UsageError("A view holds an example once. To repeat some, mix a view of them in.")
    return chosen


def _refuse_parted(store: Store, chosen: Array) -> None:
    groups = Ragged(chosen, store.group_offsets)
    for parted in np.flatnonzero(groups.sums() % groups.lengths)[:1]:
        first, last = groups.offsets[parted], groups.offsets[parted + 1] - 1
        raise UsageError(
            f"That would part a pair: examples {first:,} to {last:,} are of one record. Take "
            "all of them or none. store.group_offsets says where each record starts."
        )


def held_out(store: Store, fraction: float, key: int, by: str) -> Array:
    if by in store.spec.splits:
        chosen: Array = store.spec.splits[by](store, fraction, key)
        return chosen
    if by == "record":
        hashes = store.hashes
    elif by in store.kept:
        hashes = _hashes_of_values(store, by)
    else:
        owners = {way: name for name, spec in registry.specs().items() for way in spec.splits}
        if by in owners:
            raise UsageError(
                f"Only {owners[by]} split by {by}, and {store.name} holds {store.task}."
            )
        try:
            check_names([by], ["record", *store.kept, *owners], "way to split")
        except UsageError as error:
            raise UsageError(f"{error} To split by a column, build with --keep {by}.") from None
    return scramble(hashes, key) < np.uint64(int(fraction * 2**64))


def _hashes_of_values(store: Store, name: str) -> Array:
    """A record that has no value goes by its content."""
    is_number = store.kept[name] == "number"  # 1.0 must go where 1 went, before there were floats.
    column = store.kept_column(name).cast("string") if is_number else store.kept_texts(name)
    coded = column.combine_chunks().dictionary_encode()
    spellings = (text.encode() for text in coded.dictionary.to_pylist())
    hashes = np.array([*map(xxh3_64_intdigest, spellings), 0], np.uint64)
    numbers = coded.indices.fill_null(-1).to_numpy()
    return np.where(numbers < 0, store.hashes, hashes[numbers])
