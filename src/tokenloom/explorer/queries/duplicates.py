"""Records that are the same, and records that nearly are."""

from __future__ import annotations

import numpy as np
import pyarrow as pa
from xxhash import xxh3_64_intdigest

from tokenloom.core.arrays import Array, Ragged
from tokenloom.core.shuffling import scramble
from tokenloom.explorer.queries.database import Found, paged
from tokenloom.store.store import Store

MOST_TOKENS = 20_000_000
MOST_PAIRS = 2000
_BANDS, _ROWS = 8, 3
_ODD = (scramble(np.arange(_BANDS * _ROWS + 2), 0) | 1).astype(np.uint32)
_COUNTED_BITS = 22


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

    `similarity` is the exact Jaccard index of their runs of three tokens, leaving out runs that are
    all over the store, such as a system prompt's. MinHash proposes the pairs, so a few are missed.
    """
    ids, numbers, seen = _distinct(store)
    shingles = _without_boilerplate(_shingles(ids))
    filled = np.flatnonzero(shingles.lengths)
    pairs = []
    for a, b in filled[_candidates(shingles.take(filled), least)].tolist():
        one, other = set(shingles[a].tolist()), set(shingles[b].tolist())
        if (similarity := len(one & other) / len(one | other)) >= least:
            pairs.append({"first": numbers[a], "second": numbers[b], "similarity": similarity})
    schema = pa.schema({"first": pa.int64(), "second": pa.int64(), "similarity": pa.float64()})
    order = [("similarity", "descending"), ("first", "ascending")]
    return pa.Table.from_pylist(pairs, schema).sort_by(order), seen


def _distinct(store: Store) -> tuple[Ragged, Array, int]:
    """The last example of each distinct record, within the first `MOST_TOKENS` or so."""
    parts = [Ragged.from_arrays([])]
    for examples in store.by_shard():
        parts.append(examples.ids)
        if sum(len(part.values) for part in parts) >= MOST_TOKENS:
            break
    ids = Ragged.concatenate(parts)
    hashes = store.hashes[: len(ids)]
    lasts = np.flatnonzero(np.append(hashes[1:] != hashes[:-1], True)[: len(ids)])
    chosen = np.zeros(len(ids), bool)
    chosen[lasts[np.unique(hashes[lasts], return_index=True)[1]]] = True
    return ids.keep(chosen), np.flatnonzero(chosen), len(ids)


def _shingles(ids: Ragged) -> Ragged:
    values = np.append(ids.values, [0, 0]).astype(np.uint32)
    mixed = (values[:-2] * _ODD[-1] + values[1:-1]) * _ODD[-2] + values[2:]
    mixed = (mixed ^ mixed >> 15) * _ODD[-1]
    whole = np.ones(len(mixed), bool)
    for back in (1, 2):
        whole[(ids.offsets[1:] - back)[ids.lengths >= back]] = False
    return Ragged.from_lengths((mixed ^ mixed >> 13)[whole], (ids.lengths - 2).clip(0))


def _without_boilerplate(shingles: Ragged) -> Ragged:
    bins = shingles.values >> (32 - _COUNTED_BITS)
    rare = (np.bincount(bins) <= max(len(shingles) // 4, 20))[bins]
    return Ragged.from_lengths(shingles.values[rare], Ragged(rare, shingles.offsets).sums())


def _candidates(shingles: Ragged, least: float) -> Array:
    """Rows that agree on a whole band of their signatures, each paired with the band's first."""
    if len(shingles) < 2:
        return np.empty((0, 2), np.int64)
    signatures = np.stack(
        [np.minimum.reduceat(shingles.values * odd, shingles.starts) for odd in _ODD[:-2]], axis=1
    )
    found = []
    for band in np.split(signatures, _BANDS, axis=1):
        keys = band.astype(np.uint64) @ scramble(np.arange(_ROWS), 1)
        order = keys.argsort()
        opens = np.append(True, np.diff(keys[order]) != 0)
        firsts = np.minimum.reduceat(order, np.flatnonzero(opens))[opens.cumsum() - 1]
        found.append((firsts * len(keys) + order)[firsts != order])
    pairs = np.column_stack(np.divmod(np.unique(np.concatenate(found)), len(shingles)))
    agreement = (signatures[pairs[:, 0]] == signatures[pairs[:, 1]]).mean(axis=1)
    best = np.argsort(-agreement, kind="stable")[:MOST_PAIRS]
    return np.asarray(pairs[best[agreement[best] > least - 0.3]])
