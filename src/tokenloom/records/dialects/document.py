"""Plain text, as `{"text": …}` or `{"content": …}`."""

from tokenloom.errors import BadRecord
from tokenloom.reading.rows import Row
from tokenloom.records import fields
from tokenloom.records.types import Document


def matches(row: Row) -> bool:
    """A single message has `content` too, and is no document."""
    return fields.has(row, "text") or (fields.has(row, "content") and not fields.has(row, "role"))


def parse(row: Row) -> Document:
    text = fields.expect(fields.take(row, "text", "content"), str, "'text'")
    if not text:
        raise BadRecord("empty-text", "the document is empty")
    return Document(text)
