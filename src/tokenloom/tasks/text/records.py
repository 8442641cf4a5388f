"""Plain text, as `{"text": …}` or `{"content": …}`."""

import msgspec

from tokenloom.core.errors import BadRecord
from tokenloom.core.records import Decoded, Record
from tokenloom.core.rows import Row
from tokenloom.records import fields


class Document(Record):
    text: str

    def questions(self) -> list[str]:
        return [self.text]


def matches(row: Row) -> bool:
    """A single message has `content` too, and is no document."""
    return fields.has(row, "text") or (fields.has(row, "content") and not fields.has(row, "role"))


def parse(row: Row) -> Document:
    text = fields.expect(fields.take(row, "text", "content"), str, "'text'")
    if not text:
        raise BadRecord("empty-text", "the document is empty")
    return Document(text)


_decode_object = msgspec.json.Decoder(dict).decode


def from_json(line: bytes) -> Decoded | None:
    try:
        row = _decode_object(line)
    except UnicodeDecodeError:
        return _beside_bad_bytes(line)
    except (msgspec.DecodeError, ValueError, RecursionError):
        return None
    text = row.pop("text", None)
    return (Document(text), row) if text and type(text) is str else None


def _beside_bad_bytes(line: bytes) -> Decoded | None:
    """Bytes that are not UTF-8 do no harm in a value that is not read."""
    try:
        row = msgspec.json.decode(line, type=dict[str, msgspec.Raw])
        text = msgspec.json.decode(row.pop("text", b"null"), type=str)
    except (msgspec.DecodeError, ValueError, RecursionError):
        return None
    return (Document(text), row) if text else None


def from_line(line: bytes) -> Decoded | None:
    try:
        return Document(line.removesuffix(b"\r").decode()), None
    except UnicodeDecodeError:
        return None
