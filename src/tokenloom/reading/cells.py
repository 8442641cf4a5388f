"""One row of CSV or TSV as cells: the way for whatever Arrow's parser cannot take in bulk.

That is a header, a cell with line ends, a stray quote, or a row of the wrong width. Python's own
`csv` module would refuse a long cell, unless its limit were changed for the whole process.
"""

from __future__ import annotations

import re
from collections.abc import Iterator

_INSIDE_QUOTES = re.compile(r'(?:[^"]++|"")*+')
_SPACES = re.compile(" *")


class UnpairedQuotes(ValueError):
    pass


def split_row(lines: Iterator[str], delimiter: str, *, spaced: bool = False) -> list[str] | None:
    """The next row, which takes as many lines as its quotes need. None at the end.

    With `spaced`, spaces before a cell are passed over.
    """
    if (line := next(lines, None)) is None:
        return None
    cells, at = [], 0
    while True:
        at = _end_of(_SPACES, line, at) if spaced else at
        if line.startswith('"', at):
            cell, line, at = _quoted(line, at + 1, lines)
        else:
            end = found if (found := line.find(delimiter, at)) >= 0 else len(line.rstrip("\r\n"))
            cell, at = line[at:end], max(at, end)
        cells.append(cell)
        if line.startswith(delimiter, at):
            at += 1
        elif line[at:].strip("\r\n"):
            raise UnpairedQuotes("Text follows a closing quote")
        else:
            return cells


def _quoted(line: str, at: int, lines: Iterator[str]) -> tuple[str, str, int]:
    """A cell whose opening quote is before `at`, and the line and place after its closing one."""
    parts = []
    while (end := _end_of(_INSIDE_QUOTES, line, at)) == len(line):
        parts.append(line[at:])
        line, at = next(lines, ""), 0
        if not line:
            raise UnpairedQuotes("A quote is never closed")
    return "".join([*parts, line[at:end]]).replace('""', '"'), line, end + 1


def _end_of(pattern: re.Pattern[str], line: str, at: int) -> int:
    found = pattern.match(line, at)
    return found.end() if found else at
