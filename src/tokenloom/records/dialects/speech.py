"""NeMo's multimodal conversations, and its recognition manifests."""

import math

from tokenloom.errors import BadRecord, quote
from tokenloom.reading.rows import Row
from tokenloom.records import fields
from tokenloom.records.conversation import parse_role
from tokenloom.records.types import Clip, Role, Spoken


def matches(row: Row) -> bool:
    turns = row.get("conversations")
    typed = isinstance(turns, list) and any(
        isinstance(t, dict) and fields.has(t, "type") for t in turns
    )
    return typed or fields.has(row, "audio_filepath")


def parse(row: Row) -> Spoken:
    turns: list[tuple[Role, str | Clip]] = []
    if system := fields.text(row, "system", "system_prompt"):
        turns.append(("system", system))
    if fields.has(row, "conversations"):
        turns += map(_turn, fields.objects(row["conversations"], "the list of turns"))
    else:
        turns.append(("user", _clip(row, "audio_filepath")))
        turns += [("assistant", fields.text(row, "text"))] if fields.has(row, "text") else []
    if not turns:
        raise BadRecord("no-messages", "the conversation has no turns")
    return Spoken(turns, fields.name(row, "id"))


def _turn(turn: Row) -> tuple[Role, str | Clip]:
    role, kind = parse_role(turn.get("from")), fields.text(turn, "type").lower() or "text"
    if role == "tool" or kind not in ("text", "audio"):
        found = "a tool's turn" if role == "tool" else f"a turn of type {quote(kind)}"
        raise BadRecord("unknown-part", f"a speech conversation has {found}", "Use text or audio.")
    return role, _clip(turn, "value") if kind == "audio" else fields.expect(
        turn.get("value"), str, "'value'"
    )


def _clip(row: Row, key: str) -> Clip:
    times = (_seconds(row, name) for name in ("offset", "duration", "stated_duration"))
    return Clip(fields.expect(row.get(key), str, "the audio's path"), *times)  # type: ignore[arg-type]


def _seconds(row: Row, key: str) -> float | None:
    if (value := row.get(key)) in (None, ""):
        return None
    try:
        if 0 <= (seconds := float(str(value))) < math.inf:
            return seconds
    except ValueError:
        pass
    raise BadRecord("invalid-duration", f"{key!r} must be a number of seconds, not {quote(value)}")
