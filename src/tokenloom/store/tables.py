"""A store as an Arrow table, with a row for each example."""

from __future__ import annotations

from collections.abc import Callable, Sequence
from functools import partial
from typing import TYPE_CHECKING, Any

import numpy as np
import pyarrow as pa

from tokenloom.core.kept import headings
from tokenloom.core.options import check_names
from tokenloom.store.shard import to_arrow

if TYPE_CHECKING:
    from tokenloom.store.store import Store

OWN = "example", "file", "line", "length", "targets"


def columns_of(store: Store) -> dict[str, Callable[[], Any]]:
    """What makes each column. The numbers are signed, so that a difference can be negative."""
    columns: dict[str, Callable[[], Any]] = {
        "example": lambda: to_arrow(np.arange(len(store))),
        "file": partial(_files, store),
        "line": lambda: to_arrow(store.lines.astype(np.int64)),
        "length": lambda: to_arrow(store.lengths.astype(np.int64)),
        "targets": lambda: to_arrow(store.targets.astype(np.int64)),
    }
    kept = headings(store.kept, OWN).items()
    return columns | {heading: partial(store.kept_column, name) for name, heading in kept}


def table_of(store: Store, names: Sequence[str] | None) -> pa.Table:
    columns = columns_of(store)
    check_names(names or (), columns, "column")
    return pa.table({name: columns[name]() for name in (columns if names is None else names)})


def counts_by(store: Store, name: str) -> pa.Table:
    """The examples, tokens and labels of each value of a column, most tokens first."""
    columns, kept = columns_of(store), headings(store.kept, OWN)
    check_names([name], dict.fromkeys(["file", *kept, *kept.values()]), "kept column")
    name = kept.get(name, name)
    values = columns[name]()
    if pa.types.is_nested(values.type):
        values = pa.array([None if own is None else ", ".join(own) for own in values.to_pylist()])
    elif pa.types.is_dictionary(values.type):
        values = values.cast(pa.string())
    table = pa.table(
        {"value": values, "length": columns["length"](), "targets": columns["targets"]()}
    )
    sums = [([], "count_all"), ("length", "sum"), ("targets", "sum")]
    counted = table.group_by("value").aggregate(sums)
    named = counted.select(["value", "count_all", "length_sum", "targets_sum"])
    order = [("tokens", "descending"), ("value", "ascending")]
    return named.rename_columns(["value", "examples", "tokens", "targets"]).sort_by(order)


def _files(store: Store) -> pa.Array:
    files, owners, _ = store.places()
    return pa.DictionaryArray.from_arrays(to_arrow(owners), pa.array(files, pa.string()))
