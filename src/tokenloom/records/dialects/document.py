"""Plain text, as `{"text": …}` or `{"content": …}`."""

from tokenloom.errors import BadRecord
from tokenloom.reading.rows import Row
from tokenloom.records import fields
from tokenloom.records.types import Document


def parse(row: Row) -> Document:
    text = fields.expect(fields.first(row, "text", "content"), str, "'text'")
    if not text:
        raise BadRecord("empty-text", "the document is empty")
    return Document(text)
