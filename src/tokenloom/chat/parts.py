"""The objects inside a conversation: its turns, their typed parts, and calls."""

from __future__ import annotations

import json
import re
from contextlib import suppress
from typing import Any

from tokenloom.core.errors import BadRecord, quote
from tokenloom.core.rows import Row, folded
from tokenloom.records import fields

_KEYS = (
    *("role", "from", "content", "value", "text", "type", "name", "id", "weight", "loss_weight"),
    *("loss", "train"),
    *("tool_calls", "tool_call_id", "function_call", "function", "arguments"),
    *("reasoning_content", "reasoning", "thinking", "duration", "offset"),
)
TEXT_PARTS = {"text", "input_text", "output_text"}
MEDIA_PART = re.compile(r"(input_)?(image|audio|video|document|file)(_url)?|(inline|file)Data")
_OPENS_LIST = re.compile(r"\s*\[\s*\{")
_SPEAKER = re.compile(r"""["'](role|from)["']\s*:""", re.IGNORECASE)
_CELL_OF_PARTS = re.compile(r"""\[\s*\{.*?["']type["']: ?["']text["']""", re.DOTALL)
_THOUGHT = re.compile(r"\s*<think>\n?(.*?)\n?</think>\s*(.*)", re.DOTALL)

HIDDEN_REASONING = fields.Notice(
    "warning",
    "hidden-reasoning",
    "records whose reasoning the file has only encrypted or summarised: {count}\n"
    "Their replies are trained after the summary, or with no reasoning.",
)


def objects(value: object, what: str) -> list[Row]:
    """A list of objects, which may have been written into a string."""
    items = fields.expect(fields.embedded(value, what), list, what)
    return [keyed(item, f"each entry of {what}") for item in items]


def keyed(value: object, what: str) -> Row:
    """A copy of a turn, a typed part or a call, with its keys in lower case."""
    return folded(fields.expect(value, dict, what), _KEYS).copy()


def spells_messages(value: object) -> bool:
    """Whether it is a string that looks as a table's cell of messages does."""
    return type(value) is str and bool(_OPENS_LIST.match(value) and _SPEAKER.search(value))


def as_messages(value: object) -> list[Row] | None:
    """The turns, if it is a list of them or spells one."""
    if isinstance(value, list) or spells_messages(value):
        with suppress(BadRecord):
            turns = objects(value, "it")
            return turns if any(map(is_one_message, turns)) else None
    return None


def is_one_message(row: Row) -> bool:
    has_body = fields.has(row, "content", "value", "text", "parts", "tool_calls", "message")
    return has_body and fields.has(row, "role", "from", "speaker")


def as_parts(value: object) -> object:
    """The list, for a table's cell of text parts. Anything else is given back."""
    if isinstance(value, str) and _CELL_OF_PARTS.match(value):
        with suppress(BadRecord):
            return objects(value, "it")
    return value


def text_of(value: object, turn: Row, what: str) -> str:
    """Text, or a list of parts that are all text. `turn` gets what is left of them."""
    if not isinstance(value, list):
        return fields.expect(value, str, what)
    texts = []
    for part in objects(value, what):
        if (kind := fields.text(part, "type").lower()) not in TEXT_PARTS:
            raise unknown_part(kind or None, f"The parts of {what} can only be text.")
        texts.append(fields.expect(part.pop("text", None), str, "a text part"))
        fields.leave(part, turn, "content[]")
    return "".join(texts)


def unknown_part(kind: object, advice: str = "") -> BadRecord:
    if not MEDIA_PART.fullmatch(str(kind)):
        return BadRecord("unknown-part", f"unknown part type {quote(kind)}", advice)
    headline = f"it has a part of type {quote(kind)}, and a chat store holds only text"
    return BadRecord("unknown-part", headline, "The model would be trained to answer without it.")


def thought_apart(text: str) -> tuple[str, str]:
    """The reasoning between `<think>` tags that opens a text, and the rest."""
    found = _THOUGHT.fullmatch(text)
    return (found[1], found[2]) if found else ("", text)


def as_json(value: Any) -> str:
    return json.dumps(value, ensure_ascii=False)
