"""CXSMILES: SMILES, a space, and an extension between bars, as in `C[C@H](N)O |&1:1|`.

No token spells an extension, so the molecule is the SMILES alone.
"""

from __future__ import annotations

import dataclasses
import re
from collections.abc import Sequence

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from tokenloom.core.arrays import Array
from tokenloom.core.log import Log
from tokenloom.reading.chunk import Chunk

_EXTENSION = r"[ \t]+\|[^|\n]*\|"
_ENDS_CELL = re.compile(f"{_EXTENSION}$")
_STARTS_LINE = re.compile(rf"\s*\S+{_EXTENSION}(?!\S)")


def split_cell(cell: str) -> tuple[str, str]:
    """Its SMILES, and its extension or else nothing."""
    found = _ENDS_CELL.search(cell) if cell.endswith("|") else None
    return (cell[: found.start()], found[0].strip()) if found else (cell, "")


def strip_column(cells: pa.StringArray, lines: Array, log: Log) -> pa.StringArray:
    """`split_cell` for a whole column."""
    if not (barred := pc.ends_with(cells, "|")).true_count:
        return cells
    bare = pc.replace_substring_regex(cells.filter(barred), _ENDS_CELL.pattern, "")
    stripped = pc.replace_with_mask(cells, barred, bare)
    report(lines[np.flatnonzero(pc.not_equal(stripped, cells))], log)
    return stripped


def with_tabs(chunk: Chunk) -> Chunk:
    """In a `.smi` file that spaces divide, an extension would be taken for the next column."""
    header = chunk.header
    if not header or header.delimiter or header.quoted or b"|" not in chunk.data:
        return chunk
    lines = chunk.data.decode(errors="surrogateescape").split("\n")
    tabbed = "\n".join("\t".join(_cells(line, len(header.names))) for line in lines)
    return dataclasses.replace(
        chunk,
        data=tabbed.encode(errors="surrogateescape"),
        header=dataclasses.replace(header, delimiter="\t"),
    )


def _cells(line: str, count: int) -> list[str]:
    """The first keeps its extension, and the last takes the rest of the line."""
    if found := _STARTS_LINE.match(line):
        return [" ".join(found[0].split()), *line[found.end() :].split(None, max(count - 2, 0))]
    return line.split(None, max(count - 1, 1))


def report(lines: Sequence[int] | Array, log: Log) -> None:
    if len(lines):
        message = (
            "molecules whose CXSMILES extension was left out: {count}\n"
            "It may say that a stereocentre is racemic, or where a radical is."
        )
        log.tally("note", "dropped-extension", int(lines[0]), message, len(lines))
