"""CSV and TSV. Every cell stays text: what it means is for the dialect to say."""

import csv
from collections import deque
from collections.abc import Iterator
from typing import IO

import msgspec

from tokenloom.errors import BadRecord, quote
from tokenloom.reading.chunk import Entry
from tokenloom.reading.rows import not_utf8
from tokenloom.reading.streams import MAX_RECORD_BYTES


def delimited_rows(reader: IO[bytes], head: bytes, delimiters: str) -> Iterator[Entry]:
    """The header, in `head`, shows which of `delimiters` separates, and if a space follows it."""
    csv.field_size_limit(max(csv.field_size_limit(), MAX_RECORD_BYTES))
    first = head.lstrip().partition(b"\n")[0].decode(errors="replace")
    delimiter = max(delimiters, key=first.count)
    spaced = 0 < first.count(delimiter) == first.count(f"{delimiter} ")
    lines = (line.decode(errors="surrogateescape") for line in reader)
    header: list[str] = []
    for line, cells in _split_rows(lines, delimiter, spaced):
        if isinstance(cells, BadRecord):
            yield line, cells
            continue
        if not any(cell.strip() for cell in cells):
            continue
        if header:
            yield line, _row(header, cells)
            continue
        header = [cell.strip() for cell in cells]
        if twice := [name for name in header if name and header.count(name) > 1]:
            raise csv.Error(f"two columns are named {quote(twice[0])}")


def _split_rows(
    lines: Iterator[str], delimiter: str, spaced: bool
) -> Iterator[tuple[int, list[str] | BadRecord]]:
    """After a row whose quotes do not pair up, reading resumes on the line after its start."""
    again: deque[str] = deque()
    taken: list[str] = []

    def feed() -> Iterator[str]:
        while (text := again.popleft() if again else next(lines, None)) is not None:
            taken.append(text)
            yield text

    line = 1
    while True:
        try:
            for cells in csv.reader(
                feed(), delimiter=delimiter, skipinitialspace=spaced, strict=True
            ):
                yield line, cells
                line += len(taken)
                taken.clear()
            return
        except csv.Error as error:
            advice = 'Put a cell that holds a " in quotes, and write that " twice.'
            fault = BadRecord("invalid-row", "the row's quotes do not pair up", f"{error}.", advice)
            # Most TSV files have no quoting at all.
            yield line, taken[0].rstrip("\r\n").split("\t") if delimiter == "\t" else fault
            again.extendleft(reversed(taken[1:]))
            line += 1
            taken.clear()


def _row(header: list[str], cells: list[str]) -> bytes | BadRecord:
    if len(cells) < len(header) or any(cells[len(header) :]):
        return BadRecord(
            "invalid-row",
            f"the row has {len(cells)} cells, but the header has {len(header)}",
            "Put a cell that holds the separator in quotes.",
        )
    try:
        return msgspec.json.encode(dict(zip(header, cells, strict=False)))
    except UnicodeEncodeError:
        return not_utf8()
