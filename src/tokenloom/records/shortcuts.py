"""The commonest records, decoded with less work. None sends a line the ordinary way.

Each gives the record, and what it left unread.
"""

from collections.abc import Callable
from itertools import pairwise
from typing import Literal

import msgspec

from tokenloom.reading.rows import Row
from tokenloom.records.types import Conversation, Document, Message, Record


class _PlainTurn(msgspec.Struct, forbid_unknown_fields=True, gc=False):
    role: Literal["system", "user", "assistant"]
    content: str


class _PlainChat(msgspec.Struct, forbid_unknown_fields=True, gc=False):
    """Any other key rules it out."""

    messages: list[_PlainTurn]
    id: str | int | None = None
    source: str | int | None = None


Decoded = tuple[Record, Row | None]
_decode_plain_chat = msgspec.json.Decoder(_PlainChat).decode
_decode_object = msgspec.json.Decoder(dict).decode


def _plain_chat(line: bytes) -> Decoded | None:
    try:
        chat = _decode_plain_chat(line)
    except (msgspec.DecodeError, ValueError, RecursionError):
        return None
    turns = chat.messages
    for before, after in pairwise(turns):
        if before.role == after.role:
            return None
    if not turns:
        return None
    left = None if chat.id is chat.source is None else {"id": chat.id, "source": chat.source}
    return Conversation([Message(turn.role, turn.content) for turn in turns]), left


def _plain_text(line: bytes) -> Decoded | None:
    try:
        row = _decode_object(line)
    except UnicodeDecodeError:
        return _beside_bad_bytes(line)
    except (msgspec.DecodeError, ValueError, RecursionError):
        return None
    text = row.pop("text", None)
    return (Document(text), row) if text and type(text) is str else None


def _beside_bad_bytes(line: bytes) -> Decoded | None:
    """Bytes that are not UTF-8 do no harm in a value that is not read."""
    try:
        row = msgspec.json.decode(line, type=dict[str, msgspec.Raw])
        text = msgspec.json.decode(row.pop("text", b"null"), type=str)
    except (msgspec.DecodeError, ValueError, RecursionError):
        return None
    return (Document(text), row) if text else None


def _text_line(line: bytes) -> Decoded | None:
    try:
        return Document(line.removesuffix(b"\r").decode()), None
    except UnicodeDecodeError:
        return None


SHORTCUTS: dict[tuple[str, str | None], Callable[[bytes], Decoded | None]] = {
    ("json", "chat"): _plain_chat,
    ("json", "text"): _plain_text,
    ("text", "text"): _text_line,
}
"""By the kind of chunk and the task."""
