"""`--keep`: columns go from a chunk's rows to its examples, whatever the task and dialect."""

from __future__ import annotations

import dataclasses
import math
import re
from collections import Counter
from collections.abc import Iterator, Mapping, Sequence
from contextlib import suppress
from decimal import Decimal
from typing import Any, get_args

import msgspec
import pyarrow as pa

from tokenloom.building.places import CHUNK
from tokenloom.core.arrays import Array
from tokenloom.core.errors import BadRecord, Finding, UsageError, quote
from tokenloom.core.examples import Examples
from tokenloom.core.kept import META, Kind, common_kind, field_for
from tokenloom.core.log import Log
from tokenloom.core.rows import Row, folded
from tokenloom.core.schema import Schema
from tokenloom.reading.chunk import Chunk
from tokenloom.reading.rows import decode_row, raw_rows, with_times
from tokenloom.records import unread
from tokenloom.records.reshaping import opened

_COUNTED = "kept "
_MIXED = "mixed-column"
# With a zero in front, digits are a code.
_SPELLINGS: dict[Kind, re.Pattern[str]] = {
    "integer": re.compile(r"0|-?[1-9][0-9]{0,17}"),
    "number": re.compile(r"-?(0|[1-9][0-9]{0,17})(\.[0-9]+)?([eE][+-]?[0-9]{1,2})?"),
    "boolean": re.compile("true|false", re.IGNORECASE | re.ASCII),
}


def with_kept(
    examples: Examples, places: Array, chunks: Sequence[Chunk], names: Sequence[str], log: Log
) -> Examples:
    """`places` has that of each record. The log gets a count of each column's kinds of value."""
    for name in names:
        log.forget(unread.CODE, name)
        log.forget(unread.CODE, name.partition(".")[0])
    if not len(examples):
        return examples
    if META in examples.columns:
        raise UsageError(f"This task has a field named {META}, so it cannot keep columns.")
    rows = {place: row for row, place in enumerate(places.tolist())}
    texts: dict[str, list[str | None]] = {name: [None] * len(places) for name in names}
    kinds: Counter[tuple[str, str]] = Counter()
    strays: dict[str, list[int]] = {}
    for number, chunk in enumerate(each.source or each for each in chunks):
        is_all_text = bool(chunk.header) or chunk.is_all_text
        for line, row in _rows_of(chunk, tuple(names)):
            if (at := rows.get(line + number * CHUNK)) is None:
                continue
            for name in names:
                if written := _written(_value(row, name), is_all_text):
                    texts[name][at], kind = written
                    kinds[kind, name] += 1
                    if kind not in _SPELLINGS:
                        strays.setdefault(name, []).append(line + number * CHUNK)
    for name, own in strays.items():
        log.tally("warning", _MIXED, own[0], _mixed_message(name), len(own))
    log.counts.update({f"{_COUNTED}{kind} {name}": count for (kind, name), count in kinds.items()})
    struct = pa.StructArray.from_arrays(
        [pa.array(texts[name], pa.string()) for name in names], names
    )
    columns = {**examples.columns, META: struct.take(examples.records)}
    schema = Schema((*examples.schema, field_for(names)))
    return dataclasses.replace(examples, columns=columns, schema=schema)


def kinds_in(counts: Mapping[str, int], names: Sequence[str]) -> dict[str, Kind]:
    """Each column's kind, from the counts of a whole build."""
    seen: dict[str, set[str]] = {name: set() for name in names}
    for key in counts:
        if key.startswith(_COUNTED):
            kind, _, name = key.removeprefix(_COUNTED).partition(" ")
            seen[name].add(kind)
    if counts["examples"] and (absent := [name for name in names if not seen[name]]):
        raise UsageError(
            f"No record has a value under {quote(absent[0])}, so it cannot be kept. Name a key as "
            "the file has it. A dotted path leads into an object."
        )
    return {name: common_kind(kinds) for name, kinds in seen.items()}


def is_plainly_text(tally: Finding, counts: Mapping[str, int], names: Sequence[str]) -> bool:
    """Whether it is about a column's text, which is no surprise unless most values are numbers."""
    for name in names:
        if (tally.code, tally.message) == (_MIXED, _mixed_message(name)):
            each_kind = {kind: counts.get(f"{_COUNTED}{kind} {name}", 0) for kind in get_args(Kind)}
            return 2 * (each_kind["integer"] + each_kind["number"]) <= sum(each_kind.values())
    return False


def _mixed_message(name: str) -> str:
    return (
        f"{quote(name)} is kept as text, for values that are no numbers: {{count}}\n"
        "It then sorts as text does, with 10 before 9. Empty those cells, or in --where, write "
        "try_cast(COLUMN as double)."
    )


def _rows_of(chunk: Chunk, names: tuple[str, ...]) -> Iterator[tuple[int, Row]]:
    for line, raw in with_times(raw_rows(chunk), chunk):
        with suppress(BadRecord):  # It is no record either.
            yield line, folded(decode_row(raw, chunk), names)


def _value(row: Row, path: str) -> Any:
    if path in row or "." not in path:
        return row.get(path)
    with suppress(BadRecord):
        return opened(row, [path]).get(path)
    return None


def _written(value: Any, is_all_text: bool) -> tuple[str, Kind] | None:
    """Its text and its kind. Where a file has only text, a number is known by its spelling."""
    if isinstance(value, str):
        if not is_all_text:
            return value, "text"
        cell = value.strip()
        for kind, form in _SPELLINGS.items():
            if form.fullmatch(cell):
                return cell, kind
        return (value, "text") if cell else None
    if value is None or (isinstance(value, float) and not math.isfinite(value)):
        return None
    if isinstance(value, Decimal):
        return str(value), "number"
    return msgspec.json.encode(value, enc_hook=str).decode(), _kind_of(value)


def _kind_of(value: Any) -> Kind:
    if isinstance(value, bool):
        return "boolean"
    if isinstance(value, int):
        return "integer" if -(2**63) <= value < 2**63 else "text"
    if isinstance(value, float):
        return "number"
    is_texts = isinstance(value, list) and all(isinstance(each, str) for each in value)
    return "texts" if is_texts else "json"
