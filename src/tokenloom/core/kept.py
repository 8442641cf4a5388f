"""Kept columns: what a source says about a record, beside the example itself.

Each value is stored as text, since a shard cannot know what the others will hold. Once the build
has seen all of a column, the manifest gives its kind, by which the text is read.
"""

from __future__ import annotations

import json
from collections.abc import Callable, Collection
from typing import Any, Literal

import pyarrow as pa

from tokenloom.core.schema import Field

META = "meta"
Kind = Literal["integer", "number", "boolean", "text", "texts", "json"]

_READERS: dict[Kind, Callable[[str], Any]] = {
    "integer": int,
    "number": float,
    "boolean": lambda text: text.lower() == "true",
    "text": str,
    "texts": json.loads,
    "json": json.loads,
}
_TYPES = {"integer": pa.int64(), "number": pa.float64(), "boolean": pa.bool_()}


def field_for(names: Collection[str]) -> Field:
    return Field(META, pa.struct(dict.fromkeys(names, pa.string())), role="kept")


def common_kind(kinds: Collection[str]) -> Kind:
    """The narrowest that holds values of all of these."""
    for kind in _READERS:
        if set(kinds) <= {kind, {"number": "integer", "json": "texts"}.get(kind)}:
            return kind
    return "text"


def value_of(text: str | None, kind: Kind) -> Any:
    return None if text is None else _READERS[kind](text)


def column_of(texts: Any, kind: Kind) -> Any:
    """From an Arrow column of text. Objects, and lists of more than text, stay JSON."""
    if kind == "texts":
        lists = [value_of(each, kind) for each in texts.to_pylist()]
        return pa.chunked_array([lists], pa.list_(pa.string()))
    return texts.cast(_TYPES.get(kind, pa.string()))


def headings(names: Collection[str], taken: Collection[str]) -> dict[str, str]:
    """What each kept column is called in a table that has those columns of its own."""
    made, in_use = {}, {each.casefold() for each in (*names, *taken)}
    for name in names:
        made[name] = name
        while name.casefold() in taken and made[name].casefold() in in_use:
            made[name] = f"{META}_{made[name]}"
    return made
