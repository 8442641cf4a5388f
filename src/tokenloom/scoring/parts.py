"""How a store is cut up for scoring. It depends on the store alone, so any ranks can resume.

A *stretch* is a run of whole records, small enough to hold in memory, and becomes one file of each
table. Its records are sorted by length and cut into *parts*, which are what ranks share out.
"""

from collections.abc import Iterator
from dataclasses import dataclass

import numpy as np

from tokenloom.core.arrays import Array, ranges
from tokenloom.store.store import Store

_STRETCH_TOKENS = 1 << 17
_PART_TOKENS = 1 << 12


@dataclass(frozen=True)
class Stretch:
    number: int
    first: int
    records: Array
    """For each of its examples, the number of the first example of the same record."""
    parts: list[Array]


def stretches(store: Store) -> Iterator[Stretch]:
    number = first = 0
    opens_record = np.isin(np.arange(len(store)), store.group_offsets, kind="table")
    for examples in store.by_shard():
        lengths = examples.ids.lengths
        opens, opens_record = np.split(opens_record, [len(examples)])
        owners = np.maximum.accumulate(np.where(opens, np.arange(len(opens)), 0))
        cuts = np.flatnonzero(np.diff(examples.ids.offsets[owners] // _STRETCH_TOKENS)) + 1
        for own in np.split(np.arange(len(opens)), cuts) if len(opens) else ():
            # A record's examples stay together, so that what they share is computed once.
            longest = np.maximum.reduceat(lengths[own], firsts := np.flatnonzero(opens[own]))
            counts = np.diff(firsts, append=len(own))
            records = np.argsort(-longest, kind="stable")
            order = own[ranges(firsts[records], counts[records])]
            parts = np.repeat(np.cumsum(longest[records]) // _PART_TOKENS, counts[records])
            edges = np.flatnonzero(np.diff(parts)) + 1
            yield Stretch(
                number, first + int(own[0]), first + owners[own], np.split(first + order, edges)
            )
            number += 1
        first += len(opens)
