"""Finding a store's examples, and counting its findings."""

from __future__ import annotations

from collections.abc import Iterator
from typing import Any

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from tokenloom.core.arrays import Array, Ragged
from tokenloom.core.errors import TokenloomError
from tokenloom.core.examples import Examples, ragged_of
from tokenloom.core.options import check_names
from tokenloom.explorer.queries.database import Found, paged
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
    """The examples that hold `text`, in any letter case, and have `label`."""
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
        assert store.schema.labels is not None
        labels = ragged_of(examples.columns[store.schema.labels.name])
        wanted = labels.values == (store.label_names or []).index(label)
        held &= Ragged(wanted, labels.offsets).sums() > 0
    if text:
        # A tokenizer may drop accents or put spaces around marks, so it gets to respell the text.
        found = np.zeros(len(examples), bool)
        for spelled in _texts(store, examples):
            for needle in {text, _respelled(store, text)}:
                found |= pc.match_substring(spelled, needle, ignore_case=True).to_numpy(
                    zero_copy_only=False
                )
        held &= found
    return held


def _texts(store: Store, examples: Examples) -> Iterator[pa.Array]:
    for field in store.schema:
        if field.role == "searchable":
            column = examples.columns[field.name]
            yield (pc.binary_join(column, " ") if field.is_list else column).fill_null("")
    sides, labels = [examples.ids], store.schema.labels
    if labels and store.schema.labels_stand_apart and not store.label_names:  # A decoder's.
        sides.append(ragged_of(examples.columns[labels.name]))
    for ids in sides:
        # The tokens' bytes lie end to end, so other offsets make them the examples' texts.
        _, bounds, data = store.tokenizer.surfaces.take(ids.values).buffers()
        offsets = np.frombuffer(bounds, np.int64)[ids.offsets]
        yield pa.Array.from_buffers(
            pa.large_string(), len(ids), [None, pa.py_buffer(offsets), data]
        )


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
