"""A request and its reply, named as ms-swift (`query`, `response`, `history`) or OpenOrca does."""

from tokenloom.chat.dialects import alpaca, two_field
from tokenloom.chat.messages import Conversation
from tokenloom.core.rows import Row
from tokenloom.records import fields

_REQUEST_KEYS = "prompt", "query", "question", "input"
REPLY_KEYS = "completion", "response", "answer", "output"


def matches(row: Row) -> bool:
    return fields.has(row, *_REQUEST_KEYS) and fields.has(row, *REPLY_KEYS)


def parse(row: Row) -> Conversation:
    asked, answered = (
        next(key for key in keys if fields.has(row, key)) for keys in (_REQUEST_KEYS, REPLY_KEYS)
    )
    return two_field.exchange(row, asked, answered, alpaca.history(row))
