"""CSV and TSV. Every cell stays text: what it means is for the dialect to say."""

import csv
from collections.abc import Iterator
from typing import IO

import msgspec

from tokenloom.errors import BadRecord, quote
from tokenloom.reading.chunk import Entry
from tokenloom.reading.rows import not_utf8
from tokenloom.reading.streams import MAX_RECORD_BYTES


def delimited_rows(reader: IO[bytes], delimiter: str) -> Iterator[Entry]:
    csv.field_size_limit(max(csv.field_size_limit(), MAX_RECORD_BYTES))
    # Old Macs end lines with CR alone, which `splitlines` knows and reading by lines does not.
    lines = (
        part.decode(errors="surrogateescape") for line in reader for part in line.splitlines(True)
    )
    table = csv.reader(lines, delimiter=delimiter, strict=True)
    header: list[str] = []
    while True:
        line = table.line_num + 1
        try:
            cells = next(table)
        except StopIteration:
            return
        except csv.Error as error:
            cause = f"Lines {line} to {table.line_num}: {error}."
            advice = 'Put a cell that holds a " in quotes, and write that " twice.'
            yield line, BadRecord("invalid-row", "the row's quotes do not pair up", cause, advice)
            continue
        if not any(cell.strip() for cell in cells):
            continue
        if header:
            yield line, _row(header, cells)
            continue
        header = [cell.strip() for cell in cells]
        if twice := [name for name in header if name and header.count(name) > 1]:
            raise csv.Error(f"two columns are named {quote(twice[0])}")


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
