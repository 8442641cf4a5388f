"""Finding a store's examples."""

from __future__ import annotations

import os
from typing import Any

import numpy as np
import pyarrow as pa

from tokenloom.core.arrays import Array, Ragged
from tokenloom.core.errors import UsageError, quote
from tokenloom.core.examples import Examples, ragged_of
from tokenloom.core.options import check_names
from tokenloom.explorer.queries.database import Found, paged
from tokenloom.explorer.queries.searching import Search
from tokenloom.store.store import Store

ORDERS = {
    "input": "example",
    "longest": "length desc, example",
    "shortest": "length, example",
    "least labelled": "targets / length, example",
}


def search(
    store: Store,
    text: str = "",
    *,
    file: str | None = None,
    label: str | None = None,
    lengths: tuple[int, int] = (0, 2**32),
    among: Array | None = None,
    order: str = "input",
    limit: int = 20,
    offset: int = 0,
) -> Found:
    """Find a store's examples.

    Args:
        store: A store or a view.
        text: What they must hold. Letter case counts only in a task where it has a meaning.
        file: The source that they must come from.
        label: A class that they must have.
        lengths: The fewest and the most tokens.
        among: A bool for each example: only those that are true can be found.
        order: "input", "longest", "shortest" or "least labelled".
        limit: The most rows to give.
        offset: The rows to pass over first.

    Returns:
        Rows of `example`, `file`, `line`, `length` and `targets`.

    Examples:
        >>> apologies = queries.search(store, "sorry", order="longest").rows
    """
    check_names([order], ORDERS, "order")
    check_names([label] if label else [], store.label_names or (), "label")
    query = """
        select example, file, line, length, targets from examples
        where length between $least and $most and ($file is null or file = $file)"""
    values: dict[str, Any] = {"file": file, "least": lengths[0], "most": lengths[1]}
    if text or label:
        wanted = Search(store, text) if text else None
        each_own = (_holds(store, own, wanted, label) for own in store.by_shard())
        held = np.concatenate([np.empty(0, bool), *each_own])
        among = held if among is None else held & among
    if among is not None:
        values["matches"] = pa.table({"example": np.flatnonzero(among)})
        query += " and example in (from matches)"
    return paged(store, query, ORDERS[order], limit, offset, **values)


def _holds(store: Store, examples: Examples, wanted: Search | None, label: str | None) -> Array:
    held = wanted.found_in(examples) if wanted else np.ones(len(examples), bool)
    if label:
        assert store.schema.labels is not None
        labels = ragged_of(examples.columns[store.schema.labels.name])
        has_label = labels.values == (store.label_names or []).index(label)
        held &= Ragged(has_label, labels.offsets).sums() > 0
    return held


def example_at(store: Store, place: str) -> int:
    """From its number, or from `FILE:LINE`. A file goes by its whole name or by its last parts."""
    file, colon, number = place.strip().rpartition(":")
    if not (number := number.replace(",", "")).isdecimal():
        raise UsageError(f"{quote(place)} is neither an example's number nor FILE:LINE.")
    if not colon:
        if int(number) >= len(store):
            raise UsageError(f"There is no example {int(number):,}: the store has {len(store):,}.")
        return int(number)
    files, owners, lines = store.places()
    ending = [each for each in files if not file or each.endswith(("/" + file, os.sep + file))]
    if len(named := [file] if file in files else ending) != 1:
        cause = "is not a file of the store" if not named else "could be several files"
        raise UsageError(f"{quote(file)} {cause}. It has {quote(named or files, 300)}.")
    in_file = np.flatnonzero(owners == files.index(named[0]))
    if not len(at_line := in_file[lines[in_file] == int(number)]):
        earlier = lines[in_file][lines[in_file] < int(number)]
        nearest = f" The last before it starts at line {earlier.max()}." if len(earlier) else ""
        raise UsageError(f"No example starts at line {number} of {named[0]}.{nearest}")
    return int(at_line[0])


def examples_of_record(store: Store, number: int) -> range:
    """Those that were made from the same record as this one."""
    key, start, stop = store.record_key(number), number, number + 1
    while start and store.record_key(start - 1) == key:
        start -= 1
    while stop < len(store) and store.record_key(stop) == key:
        stop += 1
    return range(start, stop)
