"""A row as the user has said to read it: `--columns`, `--prompt-format` and `--reply-format`."""

from __future__ import annotations

import json
from collections.abc import Iterable
from typing import Any

from tokenloom.core.errors import BadRecord, UsageError, quote
from tokenloom.core.formats import filled
from tokenloom.core.options import Options, formats_in, named_columns
from tokenloom.core.rows import Row, folded
from tokenloom.reading.chunk import Chunk
from tokenloom.reading.rows import arrow_column_names
from tokenloom.records import fields

_QUESTIONS = {"prompt", "query", "question", "instruction", "input"}


class Reshaping:
    def __init__(self, options: Options) -> None:
        self._columns: dict[str, Any] = dict(options["columns"] or {})
        self._formats, self._theirs = formats_in(options), named_columns(options)
        if both := self._columns.keys() & self._formats.keys():
            raise UsageError(f"columns and a format both say what the {both.pop()} is. Keep one.")
        # A reply may quote the question, which is still to be asked.
        is_asked = "prompt" in self._columns or "prompt" in self._formats
        self._used = {*self._theirs} - (
            set() if is_asked else _QUESTIONS - {*self._columns.values()}
        )
        self.named = [*self._columns, *self._formats]
        """The keys that it makes."""

    def __call__(self, row: Row, chunk: Chunk) -> tuple[Row, Row]:
        """The row, and the keys whose places others have taken."""
        if not self.named:
            return row, {}
        row = opened(folded(row, self._theirs), self._theirs)
        # A CoNLL file's columns are numbers, which its reader has already applied.
        renamed = {
            ours: theirs
            for ours, theirs in self._columns.items()
            if theirs in row or not str(theirs).isdecimal()
        }
        made = {ours: row[theirs] for ours, theirs in renamed.items() if theirs in row}
        for key, form in self._formats.items():
            made[key] = fields.PlainText(filled(form, lambda name: _cell(row, name, chunk)))
        taken = {*renamed, *self._formats}
        others = {key: value for key, value in row.items() if key not in self._used}
        displaced = {key: others.pop(key) for key in list(others) if key.casefold() in taken}
        return others | made, {f"{key} (replaced)": value for key, value in displaced.items()}


def opened(row: Row, paths: Iterable[str]) -> Row:
    """The row, with `a.b` and `a.c` in place of an object `a` that a path leads into."""
    for path in paths:
        outer, *inner = path.split(".")
        while inner and path not in row:
            if (found := _object(row.get(outer))) is not None:
                row = {key: value for key, value in row.items() if key != outer}
                row |= {f"{outer}.{key}": value for key, value in found.items()}
            outer += "." + inner.pop(0)
    return row


def _object(value: object) -> Row | None:
    if isinstance(value, str) and value.lstrip().startswith("{"):
        value = fields.embedded(value, "a cell that a path leads into")
    return value if isinstance(value, dict) else None


def _cell(row: Row, name: str, chunk: Chunk) -> str:
    if name not in row and not _is_null(row, name, chunk):
        keys = ", ".join(quote(key, 30) for key in list(row)[:12])
        headline = f"the format names {quote(name)}, which the record does not have"
        advice = f"Its keys are {keys}. A brace itself is written {{{{ or }}}}."
        raise BadRecord("invalid-field", headline, advice)
    value = row.get(name)
    return "\n".join(map(_as_text, value)) if isinstance(value, list) else _as_text(value)


def _is_null(row: Row, path: str, chunk: Chunk) -> bool:
    """Whether a path that the row lacks is a table's null, or leads into a null."""
    outer = path.partition(".")[0]
    if outer in row:
        return row[outer] in (None, "")
    return not {path, outer}.isdisjoint(arrow_column_names(chunk))


def _as_text(value: object) -> str:
    if isinstance(value, str | None):
        return value or ""
    return json.dumps(value, ensure_ascii=False, default=str)
