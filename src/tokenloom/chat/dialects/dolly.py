"""Dolly: `instruction`, `context` and `response`, which are Alpaca's under other names."""

from tokenloom.chat.dialects import alpaca
from tokenloom.chat.dialects.query_response import REPLY_KEYS
from tokenloom.chat.messages import Conversation
from tokenloom.core.rows import Row
from tokenloom.records import fields


def matches(row: Row) -> bool:
    has_reply = fields.has(row, *REPLY_KEYS)
    return has_reply and fields.has(row, "instruction") and not fields.has(row, "prompt")


def parse(row: Row) -> Conversation:
    row["output"] = fields.take(row, *REPLY_KEYS)
    if not row.get("input"):
        row["input"] = row.pop("context", None)
    return alpaca.parse(row)
