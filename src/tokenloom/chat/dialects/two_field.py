"""Two fields: `prompt` and `completion` (strings or messages), or `question` and `answer`."""

from msgspec.structs import replace

from tokenloom.chat.assembling import assemble, role_of
from tokenloom.chat.dialects import hermes
from tokenloom.chat.dialects.turns import parse_turns
from tokenloom.chat.messages import Conversation, Message, Role
from tokenloom.chat.parts import as_messages, spells_messages
from tokenloom.core.rows import Row
from tokenloom.records import fields

_PAIRS = ("prompt", "completion"), ("question", "answer")


def matches(row: Row) -> bool:
    return any(all(fields.has(row, key) for key in pair) for pair in _PAIRS)


def parse(row: Row) -> Conversation:
    whole = (pair for pair in _PAIRS if all(fields.has(row, key) for key in pair))
    asked, answered = next(whole, _PAIRS[0] if fields.has(row, "prompt") else _PAIRS[1])
    return exchange(row, asked, answered, [])


def exchange(row: Row, asked: str, answered: str, history: list[Message]) -> Conversation:
    """The conversation of a request and a reply, under those two keys."""
    for key in asked, answered:
        if spells_messages(row.get(key)):
            _unpack(row, key, is_reply=key == answered)
    plain = not history and not any(isinstance(row.get(key), list) for key in (asked, answered))
    # Replies within the prompt are context, as they are for TRL.
    prompt = [
        replace(m, weight=0) if m.role == "assistant" else m for m in _side(row, asked, "user")
    ]
    messages = history + prompt + _side(row, answered, "assistant")
    return assemble(row, hermes.with_calls(messages, row), two_field=plain)


def _unpack(row: Row, key: str, *, is_reply: bool) -> None:
    """A cell of messages. A reply that opens with another speaker has a dialogue as its text."""
    turns = as_messages(row[key])
    if turns and (role_of(turns[0]) == "assistant" or not is_reply):
        row[key] = turns
    else:
        message = f"records whose {key!r} looks like messages, and was read as text: {{count}}"
        row[fields.Notice("warning", "messages-as-text", message)] = True


def _side(row: Row, key: str, role: Role) -> list[Message]:
    if isinstance(row.get(key), list):
        return parse_turns(row, key, repr(key))
    return [Message(role, fields.text(row, key))] if fields.has(row, key) else []
