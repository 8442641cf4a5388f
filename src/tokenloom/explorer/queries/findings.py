"""What a store's build found."""

from __future__ import annotations

import dataclasses
from typing import Any

import pyarrow as pa

from tokenloom.core.errors import LEVELS
from tokenloom.store.store import Store

_SCHEMA = pa.schema(
    {
        "level": pa.string(),
        "code": pa.string(),
        "file": pa.string(),
        "line": pa.int64(),
        "message": pa.string(),
        "count": pa.int64(),
    }
)


def findings(store: Store, code: str | None = None) -> pa.Table:
    """What the build reported, in the input's order.

    Args:
        store: A store or a view.
        code: Give only those with this code.

    Returns:
        A table of `level`, `code`, `file`, `line`, `message` and `count`.

    Examples:
        >>> unread = queries.findings(store, "unread-keys")
    """
    wanted = (each for each in store.iter_findings() if code in (None, each.code))
    return pa.Table.from_pylist(list(map(dataclasses.asdict, wanted)), _SCHEMA)


def finding_counts(store: Store) -> pa.Table:
    """What the build reported, summed by code.

    Args:
        store: A store or a view.

    Returns:
        For each `code`: its `level`, its `count`, and its first `place` and `message`.

    Examples:
        >>> summary = queries.finding_counts(store).to_pylist()
    """
    groups: dict[tuple[int, str], dict[str, Any]] = {}
    for found in store.iter_findings():
        first = {"level": found.level, "code": found.code, "count": 0}
        first |= {"place": found.place, "message": found.message}
        groups.setdefault((LEVELS.index(found.level), found.code), first)["count"] += found.count
    return pa.Table.from_pylist([groups[key] for key in sorted(groups)])
