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
    if spells_messages(row.get(asked)) or spells_messages(row.get(answered)):
        _unpack(row, asked, answered)
    plain = not history and not any(isinstance(row.get(key), list) for key in (asked, answered))
    # Replies within the prompt are context, as they are for TRL.
    prompt = [
        replace(m, weight=0) if m.role == "assistant" else m for m in _side(row, asked, "user")
    ]
    messages = history + prompt + _side(row, answered, "assistant")
    return assemble(row, hermes.with_calls(messages, row), two_field=plain)


def _unpack(row: Row, asked: str, answered: str) -> None:
    """Cells of messages, if they make a prompt and its reply. A transcript to judge is text."""
    prompt, reply = as_messages(row.get(asked)), as_messages(row.get(answered))
    roles = list(map(role_of, prompt or ()))
    if asked != "question" and roles and all(roles) and roles[-1] != "assistant":
        row[asked] = prompt
        if reply and role_of(reply[0]) == "assistant":
            row[answered] = reply
    for key in asked, answered:
        if spells_messages(row.get(key)):
            message = f"records whose {key!r} looks like messages, and is read as text: {{count}}"
            row[fields.Notice("warning", "messages-as-text", message)] = True


def _side(row: Row, key: str, role: Role) -> list[Message]:
    if isinstance(row.get(key), list):
        return parse_turns(row, key, repr(key))
    return [Message(role, fields.text(row, key))] if fields.has(row, key) else []
