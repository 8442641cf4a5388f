"""The commonest pairs, TRL's lists of plain messages, decoded with no dict in between."""

from itertools import pairwise

import msgspec

from tokenloom.chat.dialects.plain import PlainTurn
from tokenloom.chat.messages import Conversation, Message
from tokenloom.core.errors import BadRecord
from tokenloom.core.records import Decoded
from tokenloom.tasks.preference.records import pair_of


class _PlainPair(msgspec.Struct, forbid_unknown_fields=True, gc=False):
    """Any other key rules it out."""

    chosen: list[PlainTurn]
    rejected: list[PlainTurn]
    prompt: list[PlainTurn] = []


_decode_plain_pair = msgspec.json.Decoder(_PlainPair).decode


def plain_pair(line: bytes) -> Decoded | None:
    """None sends the line the ordinary way."""
    try:
        pair = _decode_plain_pair(line)
    except (msgspec.DecodeError, ValueError, RecursionError):
        return None
    prompt = [
        Message(turn.role, turn.content, weight=int(turn.role != "assistant"))
        for turn in pair.prompt
    ]
    sides = []
    for turns in pair.chosen, pair.rejected:
        if (
            not turns
            or turns[-1].role != "assistant"
            or (turns[0].role == "assistant") != bool(prompt)
        ):
            return None
        messages = prompt + [Message(turn.role, turn.content) for turn in turns]
        for before, after in pairwise(messages):
            if before.role == after.role:
                return None
        sides.append(Conversation(messages))
    try:
        return pair_of(sides[0], sides[1], None, has_prompt=bool(prompt)), None
    except BadRecord:
        return None
