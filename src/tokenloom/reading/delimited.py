"""CSV and TSV. Every cell stays text: what it means is for the dialect to say.

A stretch in which each line is one row goes to the workers as it is. Only one with line ends or
stray quotes in its cells has to be split here, row by row.
"""

from __future__ import annotations

import csv
import io
from collections import deque
from collections.abc import Iterator
from typing import IO

import msgspec
import numpy as np

from tokenloom.errors import BadRecord, quote
from tokenloom.reading.chunk import Chunk, Entry, Header, count_lines, gather
from tokenloom.reading.rows import named_cells, not_utf8
from tokenloom.reading.streams import MAX_RECORD_BYTES


def delimited_chunks(
    file: str, reader: IO[bytes], head: bytes, delimiters: str, size: int
) -> Iterator[Chunk]:
    """The header, in `head`, shows which of `delimiters` separates, and if a space follows it."""
    first = head.lstrip().partition(b"\n")[0].decode(errors="replace")
    delimiter = max(delimiters, key=first.count)
    spaced = 0 < first.count(delimiter) == first.count(f"{delimiter} ")
    splitter = _Splitter(reader, delimiter, spaced)
    header = Header(splitter.names(), delimiter)
    while data := splitter.block(size):
        if not spaced and _row_a_line(data, delimiter):
            yield Chunk(file, "delimited", splitter.line, data, header=header)
            splitter.line += count_lines(data)
        else:
            yield from gather(file, _entries(header, splitter.rows(data)), size)


def _row_a_line(data: bytes, delimiter: str) -> bool:
    """Whether quotes only enclose whole cells, none of which holds a line end."""
    if len(data) > MAX_RECORD_BYTES or not data.endswith(b"\n"):
        return False
    letters = np.frombuffer(data, np.uint8)
    if b"\r" in data and (letters[np.flatnonzero(letters == ord("\r")) + 1] != ord("\n")).any():
        return False
    if b'"' not in data:
        return True
    quotes, ends = (np.flatnonzero(letters == ord(mark)) for mark in '"\n')
    if (quotes.searchsorted(ends) % 2).any():
        return False
    outside = np.concatenate([letters[quotes[::2] - 1], letters[quotes[1::2] + 1]])
    return bool(np.isin(outside, list(f'{delimiter}"\r\n'.encode())).all())


def _entries(header: Header, rows: Iterator[tuple[int, list[str] | BadRecord]]) -> Iterator[Entry]:
    for line, cells in rows:
        row = cells if isinstance(cells, BadRecord) else named_cells(header, cells)
        try:
            if row is not None:
                yield line, row if isinstance(row, BadRecord) else msgspec.json.encode(row)
        except UnicodeEncodeError:
            yield line, not_utf8()


class _Splitter:
    """After a row whose quotes do not pair up, reading resumes on the line after its start."""

    def __init__(self, reader: IO[bytes], delimiter: str, spaced: bool) -> None:
        csv.field_size_limit(max(csv.field_size_limit(), MAX_RECORD_BYTES))
        self._reader, self._delimiter, self._spaced = reader, delimiter, spaced
        self._waiting: deque[bytes] = deque()
        self.line = 1

    def names(self) -> tuple[str, ...]:
        """The cells of the first row that has any."""
        while row := self._next_row():
            if isinstance(cells := row[1], BadRecord):
                raise csv.Error("the quotes in its header do not pair up")
            if any(names := [cell.strip() for cell in cells]):
                if twice := [name for name in names if name and names.count(name) > 1]:
                    raise csv.Error(f"two columns are named {quote(twice[0])}")
                return tuple(names)
        return ()

    def block(self, size: int) -> bytes:
        """About `size` bytes of whole lines."""
        data = b"".join(self._waiting) + self._reader.read(size)
        self._waiting.clear()
        data += b"" if data.endswith(b"\n") else self._reader.readline()
        return data

    def rows(self, block: bytes) -> Iterator[tuple[int, list[str] | BadRecord]]:
        """The rows that start in `block`. The last may go on beyond it."""
        self._waiting.extend(io.BytesIO(block))
        stop = self.line + len(self._waiting)
        while self.line < stop and (row := self._next_row()):
            yield row

    def _next_row(self) -> tuple[int, list[str] | BadRecord] | None:
        taken: list[bytes] = []

        def feed() -> Iterator[str]:
            while line := self._waiting.popleft() if self._waiting else self._reader.readline():
                taken.append(line)
                yield line.decode(errors="surrogateescape")

        cells: list[str] | BadRecord
        try:
            form = {"delimiter": self._delimiter, "skipinitialspace": self._spaced}
            cells = next(csv.reader(feed(), strict=True, **form))  # type: ignore[arg-type]
        except StopIteration:
            return None
        except csv.Error as error:
            self._waiting.extendleft(reversed(taken[1:]))
            del taken[1:]
            advice = 'Put a cell that holds a " in quotes, and write that " twice.'
            cells = BadRecord("invalid-row", "the row's quotes do not pair up", f"{error}.", advice)
            if self._delimiter == "\t":  # Most TSV files have no quoting at all.
                cells = taken[0].decode(errors="surrogateescape").rstrip("\r\n").split("\t")
        self.line += len(taken)
        return self.line - len(taken), cells
