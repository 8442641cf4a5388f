"""Records that are the same, and records that nearly are."""

from __future__ import annotations

import numpy as np
import pyarrow as pa
from xxhash import xxh3_64_intdigest

from tokenloom.curation.duplicates import ExactDuplicates, NearDuplicates
from tokenloom.curation.passes import run_stages
from tokenloom.explorer.queries.database import Found, paged
from tokenloom.store.store import Store


def exact_duplicates(store: Store, *, limit: int = 20, offset: int = 0) -> Found:
    """For each record that comes more than once: its `copies`, and an example of the first few."""
    query = """
        with records as (
            select [hash::hugeint, sum(rest)] as hash, min(example) as example
            from examples left join rests using (example) group by examples.hash, file, line
        )
        select count(*) as copies, min(example, 6) as examples
        from records group by hash having copies > 1"""
    return paged(store, query, "copies desc, examples", limit, offset, rests=_rests(store))


def _rests(store: Store) -> pa.Table:
    """Where a record's hash is of its prompt alone: one of each example's tokens, and its side."""
    digests = []
    for examples in store.by_shard() if store.spec.hashes_prompts else ():
        side = store.schema.with_role("side")
        sides = examples.columns[side.name].to_pylist() if side else [""] * len(examples)
        digests += [
            xxh3_64_intdigest(examples.ids[row].tobytes() + name.encode())
            for row, name in enumerate(sides)
        ]
    return pa.table({"example": np.arange(len(digests)), "rest": np.array(digests, np.uint64)})


def near_duplicates(store: Store, least: float = 0.8) -> tuple[pa.Table, int]:
    """Pairs of different records, most alike first, and how many examples were looked at.

    Each `second` is a record that `select` would remove, and is given by its last example.
    """
    offsets, exact, near = store.group_offsets, ExactDuplicates(), NearDuplicates()
    run_stages(store, offsets[:-1], [exact, near], {})
    is_distinct = np.ones(len(offsets) - 1, bool)
    is_distinct[exact.among(is_distinct).later] = False
    later, earlier, similarity = near.among(is_distinct, least)
    lasts = offsets[1:] - 1
    pairs = pa.table({"first": lasts[earlier], "second": lasts[later], "similarity": similarity})
    return pairs.sort_by([("similarity", "descending"), ("first", "ascending")]), len(store)
