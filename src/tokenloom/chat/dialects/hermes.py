"""Hermes: calls written into a reply between `<tool_call>` tags, and then a `tool` turn."""

import re

from msgspec.structs import replace

from tokenloom.chat.messages import Message
from tokenloom.chat.parts import thought_apart
from tokenloom.chat.tools import parse_calls
from tokenloom.core.errors import BadRecord
from tokenloom.core.rows import Row
from tokenloom.records import fields

_OPENED = re.compile(r"<tool_call>\s*\{")
_NAME = re.compile(r"""\s*\{\s*["']name["']\s*:\s*["']([^"']+)""")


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
    outside, inside = _split(said, "tool_call")
    if any(_OPENED.search(text) for text in outside):
        raise BadRecord("invalid-field", "a <tool_call> is never closed", "Add </tool_call>.")
    if not (calls := parse_calls(inside, left)):
        return message
    content = "\n".join(filter(None, map(str.strip, outside)))
    reasoning = "\n".join(filter(None, [message.reasoning, reasoning]))
    return replace(message, content=content, reasoning=reasoning, tool_calls=calls)


def _results(message: Message) -> list[Message]:
    """One turn holds the results of all of a reply's calls. Each may open with its call's name."""
    outside, inside = _split(message.content, "tool_response")
    if not inside or "".join(outside).strip():
        return [message]
    results = []
    for text in inside:
        name = named[1] if (named := _NAME.match(text)) else message.name
        content = text.removeprefix("\n").removesuffix("\n")
        results.append(replace(message, content=content, name=name))
    return results


def _split(text: str, tag: str) -> tuple[list[str], list[str]]:
    """What lies outside pairs of tags, and what inside."""
    *closed, rest = text.split(f"</{tag}>")
    parts = [each.rpartition(f"<{tag}>") for each in closed]
    return [*(before for before, _, _ in parts), rest], [inside for _, _, inside in parts]
