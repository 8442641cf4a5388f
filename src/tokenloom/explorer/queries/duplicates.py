"""Records that are the same, and records that nearly are."""

from __future__ import annotations

from collections.abc import Sequence
from difflib import SequenceMatcher

import numpy as np
import pyarrow as pa
from xxhash import xxh3_64_intdigest

from tokenloom.core.trees import shared_length
from tokenloom.curation.duplicates import ExactDuplicates, NearDuplicates
from tokenloom.curation.passes import run_stages
from tokenloom.explorer.queries.database import Found, paged, sql
from tokenloom.store.store import Store

_REPEATED = """
    with records as (
        select [hash::hugeint, sum(rest)] as hash, min(example) as example
        from examples join own using (example) group by examples.hash, record
    )
    select count(*) as copies, min(example, 6) as examples
    from records group by hash having copies > 1"""
_MOST_COMPARED = 4000


def exact_duplicates(store: Store, *, limit: int = 20, offset: int = 0) -> Found:
    """The records that come more than once, the commonest first.

    Args:
        store: A store or a view.
        limit: The most rows to give.
        offset: The rows to pass over first.

    Returns:
        For each: its count of `copies`, and the `examples` of the first few.

    Examples:
        >>> repeated = queries.exact_duplicates(store).total
    """
    return paged(store, _REPEATED, "copies desc, examples", limit, offset, own=_records(store))


def surplus(store: Store) -> int:
    """How many records repeat an earlier one."""
    query = f"select coalesce(sum(copies - 1), 0)::bigint from ({_REPEATED})"
    return int(sql(store, query, own=_records(store))[0][0].as_py())


def _records(store: Store) -> pa.Table:
    """Each example's `record`. Where its hash is of the prompt alone, `rest` is one of the rest."""
    digests = []
    for examples in store.by_shard() if store.spec.hashes_prompts else ():
        side = store.schema.with_role("side")
        sides = examples.columns[side.name].to_pylist() if side else [""] * len(examples)
        digests += [
            xxh3_64_intdigest(examples.ids[row].tobytes() + name.encode())
            for row, name in enumerate(sides)
        ]
    offsets = store.group_offsets
    return pa.table(
        {
            "example": np.arange(len(store)),
            "record": np.repeat(offsets[:-1], np.diff(offsets)),
            "rest": np.array(digests, np.uint64) if digests else np.zeros(len(store), np.uint64),
        }
    )


def differences(first: Sequence[int], second: Sequence[int]) -> tuple[set[int], set[int]]:
    """The positions of each that the other lacks, within 4,000 tokens of the first difference."""
    start = shared_length(np.asarray(first), np.asarray(second))
    rests = (list(ids[start : start + _MOST_COMPARED]) for ids in (first, second))
    own, other = set[int](), set[int]()
    for kind, a, b, c, d in SequenceMatcher(None, next(rests), next(rests), False).get_opcodes():
        if kind != "equal":
            own.update(range(start + a, start + b))
            other.update(range(start + c, start + d))
    return own, other


def near_duplicates(store: Store, least: float = 0.8) -> tuple[pa.Table, int]:
    """Pairs of different records that are nearly the same, most alike first.

    Each `second` is a record that `select` would remove. Records are given by their last examples.

    Args:
        store: A store or a view.
        least: The least similarity, as for `select`'s threshold.

    Returns:
        A table of `first`, `second` and `similarity`, and the store's count of examples.

    Examples:
        >>> pairs, _ = queries.near_duplicates(store, 0.9)
    """
    offsets, exact, near = store.group_offsets, ExactDuplicates(), NearDuplicates()
    run_stages(store, offsets[:-1], [exact, near], {})
    is_distinct = np.ones(len(offsets) - 1, bool)
    is_distinct[exact.among(is_distinct).later] = False
    later, earlier, similarity = near.among(is_distinct, least)
    lasts = offsets[1:] - 1
    pairs = pa.table({"first": lasts[earlier], "second": lasts[later], "similarity": similarity})
    return pairs.sort_by([("similarity", "descending"), ("first", "ascending")]), len(store)
