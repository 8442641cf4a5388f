"""Hermes: calls written into a reply between `<tool_call>` tags, and then a `tool` turn."""

import re

from msgspec.structs import replace

from tokenloom.chat.messages import Message
from tokenloom.chat.parts import thought_apart
from tokenloom.chat.tools import parse_calls
from tokenloom.core.errors import BadRecord
from tokenloom.core.rows import Row
from tokenloom.records import fields

_CALL = re.compile(r"<tool_call>(\s*+\{.*?)</tool_call>", re.DOTALL)
_RESPONSE = re.compile(r"<tool_response>\n?(.*?)\n?</tool_response>", re.DOTALL)


def with_calls(messages: list[Message], row: Row) -> list[Message]:
    """Where no turn is a result, written calls stay text. `row` gets what is left of the calls."""
    if "tool" not in [each.role for each in messages] or any(each.tool_calls for each in messages):
        return messages
    parsed = []
    for number, message in enumerate(messages, 1):
        if message.role == "tool":
            parsed += _results(message)
        elif message.role == "assistant" and "<tool_call>" in message.content:
            try:
                parsed.append(_reply(message, left := Row()))
            except BadRecord as reason:
                raise BadRecord(reason.code, f"message {number}: {reason.message}") from None
            fields.leave(left, row, "<tool_call>")
        else:
            parsed.append(message)
    return parsed


def _reply(message: Message, left: Row) -> Message:
    reasoning, said = thought_apart(message.content)
    pieces = _CALL.split(said)
    if not (calls := parse_calls(pieces[1::2], left)):
        return message
    content = "\n".join(filter(None, map(str.strip, pieces[::2])))
    reasoning = "\n".join(filter(None, [message.reasoning, reasoning]))
    return replace(message, content=content, reasoning=reasoning, tool_calls=calls)


def _results(message: Message) -> list[Message]:
    """One turn holds the results of all of a reply's calls."""
    pieces = _RESPONSE.split(message.content)
    if len(pieces) == 1 or "".join(pieces[::2]).strip():
        return [message]
    return [replace(message, content=content) for content in pieces[1::2]]
