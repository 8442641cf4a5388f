"""The commonest records, decoded with no dict in between. None sends a line the ordinary way."""

from collections.abc import Callable
from itertools import pairwise
from typing import Literal

import msgspec

from tokenloom.records.types import Conversation, Document, Message, Record


class _PlainTurn(msgspec.Struct, forbid_unknown_fields=True, gc=False):
    role: Literal["system", "user", "assistant"]
    content: str


class _PlainChat(msgspec.Struct, forbid_unknown_fields=True, gc=False):
    """Any other key rules it out."""

    messages: list[_PlainTurn]
    id: msgspec.Raw = msgspec.Raw()
    source: msgspec.Raw = msgspec.Raw()


class _PlainText(msgspec.Struct, gc=False):
    text: str


_decode_plain_chat = msgspec.json.Decoder(_PlainChat).decode
_decode_plain_text = msgspec.json.Decoder(_PlainText).decode


def _plain_chat(line: bytes) -> Record | None:
    try:
        turns = _decode_plain_chat(line).messages
    except (msgspec.DecodeError, ValueError, RecursionError):
        return None
    for before, after in pairwise(turns):
        if before.role == after.role:
            return None
    return Conversation([Message(turn.role, turn.content) for turn in turns]) if turns else None


def _plain_text(line: bytes) -> Record | None:
    try:
        text = _decode_plain_text(line).text
    except (msgspec.DecodeError, ValueError, RecursionError):
        return None
    return Document(text) if text else None


def _text_line(line: bytes) -> Record | None:
    try:
        return Document(line.removesuffix(b"\r").decode())
    except UnicodeDecodeError:
        return None


SHORTCUTS: dict[tuple[str, str | None], Callable[[bytes], Record | None]] = {
    ("json", "chat"): _plain_chat,
    ("json", "text"): _plain_text,
    ("text", "text"): _text_line,
}
"""By the kind of chunk and the task."""
