"""Two fields: `prompt` and `completion` (strings or messages), or `question` and `answer`."""

from msgspec.structs import replace

from tokenloom.chat.assembling import assemble
from tokenloom.chat.dialects.turns import parse_turns
from tokenloom.chat.messages import Conversation, Message, Role
from tokenloom.core.rows import Row
from tokenloom.records import fields

_PAIRS = ("prompt", "completion"), ("question", "answer")


def matches(row: Row) -> bool:
    return any(all(fields.has(row, key) for key in pair) for pair in _PAIRS)


def parse(row: Row) -> Conversation:
    whole = (pair for pair in _PAIRS if all(fields.has(row, key) for key in pair))
    asked, answered = next(whole, _PAIRS[0] if fields.has(row, "prompt") else _PAIRS[1])
    plain = not any(isinstance(row.get(key), list) for key in (asked, answered))
    # Replies within the prompt are context, as they are for TRL.
    prompt = [
        replace(m, weight=0) if m.role == "assistant" else m for m in _side(row, asked, "user")
    ]
    messages = prompt + _side(row, answered, "assistant")
    return assemble(row, messages, two_field=plain)


def _side(row: Row, key: str, role: Role) -> list[Message]:
    if isinstance(row.get(key), list):
        return parse_turns(row, key, repr(key))
    return [Message(role, fields.text(row, key))] if fields.has(row, key) else []
