"""Translation pairs, as the reader of aligned files gives them."""

from tokenloom.errors import BadRecord
from tokenloom.reading.rows import Row
from tokenloom.records import fields
from tokenloom.records.types import Pair


def matches(row: Row) -> bool:
    return fields.has(row, "source_text") and fields.has(row, "target_text")


def parse(row: Row) -> Pair:
    source, target = (fields.text(row, key).strip() for key in ("source_text", "target_text"))
    if not (source and target):
        raise BadRecord("empty-text", f"the pair's {'target' if source else 'source'} is empty")
    return Pair(source, target, fields.text(row, "question"))
