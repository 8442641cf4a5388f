"""A chunk's rows. Each is read by itself, so a bad one costs only its own line."""

import codecs
import csv
import json
from collections.abc import Iterator
from itertools import chain, repeat
from typing import Any, TypeAlias

import msgspec

from tokenloom import limits
from tokenloom.errors import BadRecord, quote
from tokenloom.reading.chunk import Chunk, Header, too_large

Row: TypeAlias = dict[str, Any]


def raw_rows(chunk: Chunk) -> Iterator[tuple[int, bytes | Row | BadRecord]]:
    """Each row with its line. Lines stay bytes, so that a typed decoder can have them."""
    if chunk.kind == "table":
        from tokenloom.reading.tables import table_rows

        yield from enumerate(table_rows(chunk.data), chunk.first_line)
        return
    data, start, number, header = chunk.data, 0, chunk.first_line, chunk.header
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


def passed_over_columns(chunk: Chunk) -> list[str]:
    """Those of a table that are in none of its rows."""
    if chunk.kind != "table":
        return []
    from tokenloom.reading.tables import schema_of, time_columns

    return time_columns(schema_of(chunk.data))


def row_of(header: Header, line: bytes) -> Row | BadRecord | None:
    """One line of a table, or None if it holds nothing."""
    try:
        text = decode_text(line)
    except BadRecord as reason:
        return reason
    if header.quoted:
        csv.field_size_limit(max(csv.field_size_limit(), len(text)))
        return named_cells(header, next(csv.reader([text], delimiter=header.delimiter or ",")))
    if text.lstrip().startswith("#") or not text.strip():
        return None
    cells = text.rstrip().split(header.delimiter, max(len(header.names) - 1, 1))
    return dict(zip(header.names, chain(cells, repeat("")), strict=False))


def named_cells(header: Header, cells: list[str]) -> Row | BadRecord | None:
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
    if chunk.kind == "text":
        return {"text": decode_text(raw.removesuffix(b"\r"))}
    row = shallow(_decode_json(raw), raw)
    if (
        isinstance(row, list)
        and row
        and isinstance(row[0], dict)
        and set(map(str.lower, row[0])) & {"role", "from"}
    ):
        return {"messages": row}
    if not isinstance(row, dict):
        raise BadRecord(
            "not-an-object",
            f"the record is {quote(row)}, not a JSON object",
            'Write it as {"text": …} or {"messages": […]}.',
        )
    return row


def shallow(value: Any, spelled: bytes | str) -> Any:
    """`value`, unless it is nested so deeply that what works on it later could overflow."""
    text: Any = spelled
    brackets = ("[", "{") if isinstance(spelled, str) else (b"[", b"{")
    level = [value] if sum(map(text.count, brackets)) > limits.NESTING else []
    for _ in range(limits.NESTING + 1):
        if not (level := [each for each in level if isinstance(each, dict | list)]):
            return value
        level = [
            inner for each in level for inner in (each.values() if isinstance(each, dict) else each)
        ]
    raise too_deep()


def too_deep() -> BadRecord:
    return BadRecord(
        "invalid-json", f"the record is nested too deeply, past {limits.NESTING} levels"
    )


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


def _decode_json(raw: bytes) -> Any:
    try:
        return msgspec.json.decode(raw)
    except (ValueError, msgspec.DecodeError, RecursionError):
        pass
    # The standard parser takes the NaN that Python writes, and names the column of a fault.
    # Files that were joined by `cat` have a byte order mark at each seam.
    text = decode_text(raw.removeprefix(codecs.BOM_UTF8))
    try:
        value = json.loads(text, parse_constant=lambda _: None)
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
