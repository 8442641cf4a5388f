"""Finding a store's examples, and counting its findings."""

from __future__ import annotations

from collections.abc import Iterator
from typing import Any

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from tokenloom.arrays import Array, Ragged
from tokenloom.errors import TokenloomError
from tokenloom.examples import Examples
from tokenloom.explorer.queries.database import Found, paged
from tokenloom.options import check_names
from tokenloom.store.store import Store

ORDERS = {
    "input": "example",
    "longest": "length desc, example",
    "shortest": "length, example",
    "least labelled": "targets / length, example",
}
_LEVELS = "error", "warning", "note"


def search(
    store: Store,
    text: str = "",
    *,
    file: str | None = None,
    label: str | None = None,
    lengths: tuple[int, int] = (0, 2**32),
    order: str = "input",
    limit: int = 20,
    offset: int = 0,
) -> Found:
    """The examples that hold `text`, in any letter case, and the tag `label`."""
    check_names([order], ORDERS, "order")
    query = """
        select example, file, line, length, targets from examples
        where length between $least and $most and ($file is null or file = $file)"""
    values: dict[str, Any] = {"file": file, "least": lengths[0], "most": lengths[1]}
    if text or label:
        check_names([label] if label else [], store.label_names or (), "label")
        held = [np.empty(0, bool), *(_holds(store, own, text, label) for own in store.by_shard())]
        values["matches"] = pa.table({"example": np.flatnonzero(np.concatenate(held))})
        query += " and example in (from matches)"
    return paged(store, query, ORDERS[order], limit, offset, **values)


def _holds(store: Store, examples: Examples, text: str, label: str | None) -> Array:
    held = np.ones(len(examples), bool)
    if label:
        labels = _rows_of(examples.columns["labels"])
        held &= (
            Ragged(labels.values == (store.label_names or []).index(label), labels.offsets).sums()
            > 0
        )
    if text:
        # A tokenizer may drop accents or put spaces around marks, so it gets to respell the text.
        surfaces, found = store.tokenizer.surfaces, np.zeros(len(examples), bool)
        for spelled in _texts(examples, surfaces):
            for needle in {text, _respelled(store, text)}:
                found |= pc.match_substring(spelled, needle, ignore_case=True).to_numpy(
                    zero_copy_only=False
                )
        held &= found
    return held


def _texts(examples: Examples, surfaces: pa.Array) -> Iterator[pa.Array]:
    for name in ("words", "options"):
        if name in examples.columns:
            yield pc.binary_join(examples.columns[name], " ")
    sides = [examples.ids]
    if "labels" in examples.columns and not examples.mask.any():  # A decoder's.
        sides.append(_rows_of(examples.columns["labels"]))
    for ids in sides:
        # The tokens' bytes lie end to end, so other offsets make them the examples' texts.
        _, bounds, data = surfaces.take(ids.values).buffers()
        offsets = np.frombuffer(bounds, np.int64)[ids.offsets]
        yield pa.Array.from_buffers(
            pa.large_string(), len(ids), [None, pa.py_buffer(offsets), data]
        )


def _rows_of(lists: pa.ListArray) -> Ragged:
    return Ragged.from_lengths(lists.flatten().to_numpy(), lists.value_lengths().to_numpy())


def _respelled(store: Store, text: str) -> str:
    try:
        ids = store.tokenizer.encode([text]).values
    except TokenloomError:
        return text
    spelled = b"".join(store.tokenizer.surfaces.take(ids).to_pylist()).decode(errors="replace")
    return text if store.tokenizer.unknown_id in ids or text in spelled else spelled.strip() or text


def finding_counts(store: Store) -> pa.Table:
    """For each code: its level, its count, and its first place and message."""
    groups: dict[tuple[int, str], dict[str, Any]] = {}
    for found in store.iter_findings():
        first = {"level": found.level, "code": found.code, "count": 0}
        first |= {"place": found.place, "message": found.message}
        groups.setdefault((_LEVELS.index(found.level), found.code), first)["count"] += found.count
    return pa.Table.from_pylist([groups[key] for key in sorted(groups)])
