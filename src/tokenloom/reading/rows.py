"""A chunk's rows. Each is read by itself, so a bad one costs only its own line."""

import codecs
import dataclasses
import json
import math
from collections.abc import Iterator, Sequence
from itertools import chain, repeat
from typing import Any

import msgspec

from tokenloom.core import limits
from tokenloom.core.errors import BadRecord, quote
from tokenloom.core.rows import NUMBER_KEYS, Row, shallow, too_deep
from tokenloom.reading.cells import split_row
from tokenloom.reading.chunk import Chunk, Header, too_large

RawRows = Iterator[tuple[int, bytes | Row | BadRecord]]


def raw_rows(chunk: Chunk) -> RawRows:
    """Each row with its line. Lines stay bytes, so that a typed decoder can have them."""
    if chunk.kind == "table":
        from tokenloom.reading.containers.tables import table_rows

        yield from enumerate(table_rows(chunk.data), chunk.first_line)
        return
    header = chunk.header if chunk.kind == "delimited" else None
    if header and header.quoted and (table := _parsed_by_arrow(chunk, header)):
        for number, cells in enumerate(table, chunk.first_line):
            if (named := named_cells(header, cells)) is not None:
                yield number, named
        return
    data, start, number = chunk.data, 0, chunk.first_line
    # Unlike `split`, `find` searches with memchr, which is several times faster on long lines.
    while start < len(data):
        if (end := data.find(b"\n", start)) < 0:
            end = len(data)
        if end - start > limits.RECORD_BYTES:
            yield number, too_large()
        elif (line := data[start:end]) and not line.isspace():
            if header is None:
                yield number, line
            elif (row := row_of(header, line)) is not None:
                yield number, row
        start, number = end + 1, number + 1


def _parsed_by_arrow(chunk: Chunk, header: Header) -> Iterator[Sequence[str]] | None:
    """Each line's cells. None if some line must be read by itself."""
    from tokenloom.reading.columns import read_columns

    numbered = Header(tuple(map(str, range(len(header.names)))), header.delimiter)
    columns = read_columns(dataclasses.replace(chunk, header=numbered), list(numbered.names))
    return zip(*(each.to_pylist() for each in columns.values()), strict=True) if columns else None


def passed_over_columns(chunk: Chunk) -> list[str]:
    """Those of a table that are in none of its rows."""
    if chunk.kind != "table":
        return []
    from tokenloom.reading.containers.tables import schema_of, time_columns

    return time_columns(schema_of(chunk.data))


def with_times(rows: RawRows, chunk: Chunk) -> RawRows:
    """A table's rows with their dates and times too, as Arrow writes them."""
    if not (names := passed_over_columns(chunk)):
        return rows
    from tokenloom.reading.containers.tables import times_in

    times = times_in(chunk.data, names)
    return (
        (line, row | times[line - chunk.first_line] if isinstance(row, dict) else row)
        for line, row in rows
    )


def arrow_column_names(chunk: Chunk) -> list[str]:
    """Those of a Parquet or Arrow table, whose rows lack the keys of their nulls."""
    if chunk.kind != "table":
        return []
    from tokenloom.reading.containers.tables import schema_of

    return list(schema_of(chunk.data).names)


def row_of(header: Header, line: bytes) -> Row | BadRecord | None:
    """One line of a table, or None if it holds nothing."""
    try:
        text = decode_text(line)
    except BadRecord as reason:
        return reason
    if header.quoted:
        return named_cells(header, split_row(iter([text]), header.delimiter or ",") or [])
    if text.lstrip().startswith("#") or not text.strip():
        return None
    cells = text.rstrip().split(header.delimiter, max(len(header.names) - 1, 1))
    return dict(zip(header.names, chain(cells, repeat("")), strict=False))


def named_cells(header: Header, cells: Sequence[str]) -> Row | BadRecord | None:
    if not any(cell.strip() for cell in cells):
        return None
    if len(cells) > 1 and tuple(cell.strip("\ufeff ") for cell in cells) == header.names:
        return None  # Files that were joined by `cat` have their header at each seam.
    if len(cells) < len(header.names) or any(cells[len(header.names) :]):
        return BadRecord(
            "invalid-row",
            f"the row has {len(cells)} cells, but the header has {len(header.names)}",
            "Put a cell that holds the separator in quotes.",
        )
    return dict(zip(header.names, cells, strict=False))


def decode_row(raw: bytes | Row | BadRecord, chunk: Chunk) -> Row:
    if isinstance(raw, dict):
        return raw
    if isinstance(raw, BadRecord):
        raise raw
    if chunk.kind == "lines" and chunk.header:
        return {chunk.header.names[0]: decode_text(raw.removesuffix(b"\r"))}
    row = shallow(_decode_json(raw), raw)
    if (
        isinstance(row, list)
        and row
        and isinstance(row[0], dict)
        and set(map(str.lower, row[0])) & {"role", "from"}
    ):
        return {"messages": row}
    if isinstance(row, list) and list(map(type, row)) == [str, dict]:  # As spaCy's examples are.
        return {**row[1], "text": row[0]}
    if not isinstance(row, dict):
        raise BadRecord(
            "not-an-object",
            f"the record is {quote(row)}, not a JSON object",
            "Write each record as an object, with a key for each of its parts.",
        )
    return row


def decode_text(raw: bytes) -> str:
    try:
        return raw.decode()
    except UnicodeDecodeError as error:
        raise not_utf8(f"Byte {error.start + 1} is {raw[error.start]:#04x}. ") from None


def not_utf8(cause: str = "") -> BadRecord:
    return BadRecord(
        "invalid-utf8",
        "the text is not UTF-8",
        f"{cause}Save the file as UTF-8, or name its encoding with --encoding.",
    )


def _without_nan(value: Any, depth: int = 0) -> Any:
    """NaN and infinity become None, except as a number of the record or of one of its messages."""
    if isinstance(value, list):
        return [_without_nan(each, depth + 1) for each in value]
    if isinstance(value, dict):
        return {
            key: each
            if depth <= 2 and key.lower() in NUMBER_KEYS
            else _without_nan(each, depth + 1)
            for key, each in value.items()
        }
    return None if isinstance(value, float) and not math.isfinite(value) else value


def _decode_json(raw: bytes) -> Any:
    try:
        return msgspec.json.decode(raw)
    except (ValueError, msgspec.DecodeError, RecursionError):
        pass
    # The standard parser takes the NaN that Python writes, and names the column of a fault.
    # Files that were joined by `cat` have a byte order mark at each seam.
    text = decode_text(raw.removeprefix(codecs.BOM_UTF8))
    try:
        value = _without_nan(json.loads(text))
        msgspec.json.encode(value)
    except json.JSONDecodeError as error:
        cause = f"Column {error.colno}: {error.msg.removesuffix(' at')}."
    except UnicodeEncodeError as error:
        cause = f"It holds half of a character, {error.object[error.start]!a}."
    except RecursionError:
        raise too_deep() from None
    except ValueError:
        cause = "It holds a number with too many digits."
    else:
        return value
    raise BadRecord("invalid-json", "the record is not JSON", cause)
