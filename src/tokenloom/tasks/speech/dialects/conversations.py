"""NeMo's multimodal conversations: turns of type `text` or `audio`."""

from tokenloom.chat.assembling import parse_role, parse_weight, pass_over_weight
from tokenloom.chat.messages import Role
from tokenloom.chat.parts import objects
from tokenloom.core.errors import BadRecord, quote
from tokenloom.core.rows import Row
from tokenloom.records import fields
from tokenloom.tasks.speech.dialects.parts import take_clip, take_custom
from tokenloom.tasks.speech.records import Clip, Spoken


def matches(row: Row) -> bool:
    turns = row.get("conversations")
    return isinstance(turns, list) and any(
        isinstance(turn, dict) and fields.has(turn, "type", "Type", "TYPE") for turn in turns
    )


def parse(row: Row) -> Spoken:
    fields.leave(take_custom(row), row, "custom")
    turns: list[tuple[Role, str | Clip]] = []
    weights: dict[int, float] = {}
    if system := fields.text(row, "system", "system_prompt"):
        turns.append(("system", system))
    for turn in objects(row.pop("conversations"), "the list of turns"):
        turns.append(_turn(turn))
        if turns[-1][0] == "assistant":
            weight = weights[len(turns) - 1] = parse_weight(turn)
            if weights.get(len(turns) - 2, weight) != weight:
                raise BadRecord("mixed-weights", "the turns of one reply have different weights")
        else:
            pass_over_weight(turn)
        fields.leave(turn, row, "conversations[]")
    if not turns:
        raise BadRecord("no-messages", "the conversation has no turns")
    untrained = tuple(number for number, weight in weights.items() if not weight)
    others = tuple((number, weight) for number, weight in weights.items() if weight not in (0, 1))
    return Spoken(turns, fields.name(row, "id"), untrained, others)


def _turn(turn: Row) -> tuple[Role, str | Clip]:
    role, kind = parse_role(fields.take(turn, "from")), fields.text(turn, "type").lower() or "text"
    if role == "tool" or kind not in ("text", "audio"):
        found = "a tool's turn" if role == "tool" else f"a turn of type {quote(kind)}"
        raise BadRecord("unknown-part", f"a speech conversation has {found}", "Use text or audio.")
    if kind == "audio":
        return role, take_clip(turn, "value")
    return role, fields.expect(fields.take(turn, "value"), str, "'value'")
