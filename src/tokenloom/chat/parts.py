"""The objects inside a conversation: its turns, their typed parts, and calls."""

from __future__ import annotations

from tokenloom.core.rows import Row, folded
from tokenloom.records import fields

_KEYS = (
    *("role", "from", "content", "value", "text", "type", "name", "id", "weight", "loss_weight"),
    *("loss", "train"),
    *("tool_calls", "tool_call_id", "function_call", "function", "arguments"),
    *("reasoning_content", "reasoning", "thinking", "duration", "offset"),
)


def objects(value: object, what: str) -> list[Row]:
    """A list of objects, which may have been written as a string of JSON."""
    items = fields.expect(fields.embedded(value, what), list, what)
    return [keyed(item, f"each entry of {what}") for item in items]


def keyed(value: object, what: str) -> Row:
    """A copy of a turn, a typed part or a call, with its keys in lower case."""
    return folded(fields.expect(value, dict, what), _KEYS).copy()
