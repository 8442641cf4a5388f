"""NeMo's multimodal conversations, and its recognition manifests."""

from tokenloom.errors import BadRecord, quote
from tokenloom.reading.rows import Row
from tokenloom.records import fields
from tokenloom.records.conversation import parse_role, parse_weight, pass_over_weight
from tokenloom.records.types import Clip, Role, Spoken

_MOST_SECONDS = 1e7


def matches(row: Row) -> bool:
    turns = row.get("conversations")
    typed = isinstance(turns, list) and any(
        isinstance(t, dict) and fields.has(t, "type", "Type", "TYPE") for t in turns
    )
    return typed or fields.has(row, "audio_filepath")


def parse(row: Row) -> Spoken:
    turns: list[tuple[Role, str | Clip]] = []
    weights: dict[int, int] = {}
    if system := fields.text(row, "system", "system_prompt"):
        turns.append(("system", system))
    if fields.has(row, "conversations"):
        for turn in fields.objects(row.pop("conversations"), "the list of turns"):
            turns.append(_turn(turn))
            if turns[-1][0] == "assistant":
                weight = weights[len(turns) - 1] = parse_weight(turn)
                if weights.get(len(turns) - 2, weight) != weight:
                    raise BadRecord(
                        "mixed-weights", "the turns of one reply have different weights"
                    )
            else:
                pass_over_weight(turn)
            fields.leave(turn, row, "conversations[]")
    else:
        turns.append(("user", _clip(row, "audio_filepath")))
        turns += [("assistant", fields.text(row, "text"))] if fields.has(row, "text") else []
    if not turns:
        raise BadRecord("no-messages", "the conversation has no turns")
    return Spoken(turns, fields.name(row, "id"), tuple(n for n in weights if not weights[n]))


def _turn(turn: Row) -> tuple[Role, str | Clip]:
    role, kind = parse_role(fields.take(turn, "from")), fields.text(turn, "type").lower() or "text"
    if role == "tool" or kind not in ("text", "audio"):
        found = "a tool's turn" if role == "tool" else f"a turn of type {quote(kind)}"
        raise BadRecord("unknown-part", f"a speech conversation has {found}", "Use text or audio.")
    return role, _clip(turn, "value") if kind == "audio" else fields.expect(
        fields.take(turn, "value"), str, "'value'"
    )


def _clip(row: Row, key: str) -> Clip:
    times = (_seconds(row, name) for name in ("offset", "duration", "stated_duration"))
    return Clip(fields.expect(fields.take(row, key), str, "the audio's path"), *times)  # type: ignore[arg-type]


def _seconds(row: Row, key: str) -> float | None:
    if (value := fields.take(row, key)) in (None, ""):
        return None
    try:
        if 0 <= (seconds := float(str(value))) < _MOST_SECONDS:
            return seconds
    except ValueError:
        pass
    raise BadRecord("invalid-duration", f"{key!r} must be a number of seconds, not {quote(value)}")
