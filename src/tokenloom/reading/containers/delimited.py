"""CSV and TSV. Every cell stays text: what it means is for the dialect to say.

A stretch in which each line is one row goes to the workers as it is, for Arrow to parse. Only
one with line ends or stray quotes in its cells has to be split here, row by row.
"""

from __future__ import annotations

import io
import re
from collections import deque
from collections.abc import Callable, Iterator
from contextlib import suppress
from typing import IO

import msgspec
import numpy as np

from tokenloom.core import limits
from tokenloom.core.errors import BadRecord, Finding
from tokenloom.reading.cells import UnpairedQuotes, split_row
from tokenloom.reading.chunk import Chunk, Entry, Header, count_lines, gather
from tokenloom.reading.containers import InputFile, container_of
from tokenloom.reading.failures import Damaged
from tokenloom.reading.headings import ROWS_SEARCHED, header_among, names_in, strength, title_note
from tokenloom.reading.rows import named_cells, not_utf8
from tokenloom.reading.streams import whole_line

_SEPARATOR_LINE = re.compile(r'"?sep=([,;|\t])"?\s*$', re.IGNORECASE)


def is_tsv(file: InputFile) -> bool:
    """Spreadsheets save one as `.txt`."""
    return file.named == "tsv" or (file.named is None and _has_header(file, "\t"))


def is_csv(file: InputFile) -> bool:
    """A pipe has no extension to say so."""
    unnamed = container_of(file.name) is None
    return file.named == "csv" or (unnamed and any(_has_header(file, mark) for mark in ",;"))


def cut_tsv(file: InputFile) -> Iterator[Chunk]:
    file.format = "TSV"
    return _chunks(file, "\t")


def cut_csv(file: InputFile) -> Iterator[Chunk]:
    file.format = "CSV"
    return _chunks(file, ",;\t")


def _chunks(source: InputFile, delimiters: str) -> Iterator[Chunk]:
    """The header shows which of `delimiters` separates, and if a space follows it."""
    file, reader, options, tell = source.name, source.reader, source.options, source.tell
    lines = reader.peek().decode(errors="replace").split("\n")[:ROWS_SEARCHED]
    if stated := _SEPARATOR_LINE.match(lines[0]):  # Excel's way to name it.
        delimiters, lines[0] = stated[1], ""
    rows = [_cells(line, max(delimiters, key=line.count)) for line in lines]
    first = lines[above := header_among(rows, options)]
    if titles := sum(any(map(str.strip, row)) for row in rows[:above]):
        tell(title_note(file, above + 1, titles))
    delimiter = max(delimiters, key=first.count)
    spaced = 0 < first.count(delimiter) == first.count(f"{delimiter} ")

    def warn(line: int, last: int) -> None:
        message = (
            f"a quote opens here and closes on line {last}, though each line looks like a row\n"
            "The lines are read as rows, and the quotes as text. If they are one cell, "
            "save the table as CSV."
        )
        tell(Finding("warning", "stray-quotes", file, line, message))

    splitter, size = _Splitter(reader, delimiter, spaced, warn), source.size
    header = Header(splitter.names(above), delimiter)
    source.records_are, source.heading = "rows", (*header.names, delimiter)
    while data := splitter.block(size):
        if not spaced and _row_a_line(data, delimiter):
            yield Chunk(file, "delimited", splitter.line, data, header=header)
            splitter.line += count_lines(data)
        else:
            yield from gather(file, _entries(header, splitter.rows(data)), size, is_all_text=True)


def _has_header(file: InputFile, delimiter: str) -> bool:
    """Whether a file whose name does not say so is a table."""
    lines = file.head.decode(errors="replace").split("\n")
    if len(names := _cells(lines[0], delimiter)) < 2 or not strength(names, file.options):
        return False
    rows: list[list[str]] = []
    first = iter([f"{line}\n" for line in lines[:ROWS_SEARCHED]])
    with suppress(UnpairedQuotes):
        while row := split_row(first, delimiter):
            rows.append(row)
    cut_short = len(lines) <= ROWS_SEARCHED and len(file.head) >= 1 << 15
    return all(len(row) == len(names) for row in (rows[:-1] if cut_short else rows) if any(row))


def _cells(line: str, delimiter: str) -> list[str]:
    """Of one line by itself, which may be a title or only part of a row."""
    try:
        cells = split_row(iter([line]), delimiter, spaced=True) or []
    except UnpairedQuotes:
        cells = [line]
    return [cell.strip() for cell in cells]


def _row_a_line(data: bytes, delimiter: str) -> bool:
    """Whether quotes only enclose whole cells, none of which holds a line end."""
    if len(data) > limits.RECORD_BYTES or not data.endswith(b"\n"):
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

    def __init__(
        self, reader: IO[bytes], delimiter: str, spaced: bool, warn: Callable[[int, int], None]
    ) -> None:
        self._warn, self._width = warn, 0
        self._reader, self._delimiter, self._spaced = reader, delimiter, spaced
        self._waiting: deque[bytes] = deque()
        self.line = 1

    def names(self, above: int) -> tuple[str, ...]:
        """The cells of the row after `above` lines."""
        for _ in range(above):
            whole_line(self._reader)
        self.line += above
        while row := self._next_row():
            if isinstance(cells := row[1], BadRecord):
                raise Damaged("The quotes in its header do not pair up")
            if any(names := names_in(cells)):
                self._width = len(names)
                return names
        return ()

    def block(self, size: int) -> bytes:
        """About `size` bytes of whole lines."""
        data = b"".join(self._waiting) + self._reader.read(size)
        self._waiting.clear()
        data += b"" if data.endswith(b"\n") else whole_line(self._reader)
        return data

    def rows(self, block: bytes) -> Iterator[tuple[int, list[str] | BadRecord]]:
        """The rows that start in `block`. The last may go on beyond it."""
        self._waiting.extend(io.BytesIO(block))
        stop = self.line + len(self._waiting)
        while self.line < stop and (row := self._next_row()):
            yield row

    def _are_rows(self, lines: list[bytes]) -> bool:
        """Whether the lines of a TSV are each a row. A true cell of several lines has no tabs."""
        tabs = [line.count(b"\t") for line in lines if line.strip()]
        return self._delimiter == "\t" and all(tabs) and sum(tabs) >= self._width

    def _next_row(self) -> tuple[int, list[str] | BadRecord] | None:
        taken: list[bytes] = []

        def feed() -> Iterator[str]:
            size = 0
            while line := self._waiting.popleft() if self._waiting else whole_line(self._reader):
                if (size := size + len(line)) > limits.RECORD_BYTES:
                    raise UnpairedQuotes(f"It goes on past {limits.RECORD_BYTES >> 20} MiB")
                taken.append(line)
                yield line.decode(errors="surrogateescape")

        cells: list[str] | BadRecord
        try:
            if (found := split_row(feed(), self._delimiter, spaced=self._spaced)) is None:
                return None
            cells = found
            if len(taken) > 1 and self._are_rows(taken):
                self._warn(self.line, self.line + len(taken) - 1)
                raise UnpairedQuotes("Its quotes are text")
        except UnpairedQuotes as error:
            self._waiting.extendleft(reversed(taken[1:]))
            del taken[1:]
            advice = 'Put a cell that holds a " in quotes, and write that " twice.'
            cells = BadRecord("invalid-row", "the row's quotes do not pair up", f"{error}.", advice)
            if self._delimiter == "\t":  # Most TSV files have no quoting at all.
                cells = taken[0].decode(errors="surrogateescape").rstrip("\r\n").split("\t")
        self.line += len(taken)
        return self.line - len(taken), cells
