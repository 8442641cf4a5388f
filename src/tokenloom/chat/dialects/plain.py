"""The commonest conversations, decoded with no dict in between."""

from itertools import pairwise
from typing import Literal

import msgspec

from tokenloom.chat.messages import Conversation, Message
from tokenloom.core.records import Decoded


class PlainTurn(msgspec.Struct, forbid_unknown_fields=True, gc=False):
    role: Literal["system", "user", "assistant"]
    content: str


class _PlainChat(msgspec.Struct, forbid_unknown_fields=True, gc=False):
    """Any other key rules it out."""

    messages: list[PlainTurn]
    id: str | int | None = None
    source: str | int | None = None


_decode_plain_chat = msgspec.json.Decoder(_PlainChat).decode


def plain_chat(line: bytes) -> Decoded | None:
    """None sends the line the ordinary way."""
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
