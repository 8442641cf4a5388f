"""NeMo's multimodal conversations, and its recognition manifests."""

import os
from typing import Any

import msgspec

from tokenloom.chat.assembling import parse_role, parse_weight, pass_over_weight
from tokenloom.chat.messages import Role
from tokenloom.chat.parts import objects
from tokenloom.core.errors import BadRecord, quote
from tokenloom.core.records import Record
from tokenloom.core.rows import Row
from tokenloom.records import fields

_MOST_SECONDS = 1e7


class Clip(msgspec.Struct, frozen=True, gc=False):
    """Audio as a manifest names it. Times are in seconds.

    The rest is filled in from the file's header: which `frames` of the `total`, from `start`, at
    `rate`, and for a member of a tar, its `size` in bytes from `position`.
    """

    path: str
    offset: float | None = None
    duration: float | None = None
    stated_duration: float | None = None
    rate: int = 0
    start: int = 0
    frames: int = 0
    total: int = 0
    position: int = 0
    size: int = 0


class Spoken(Record):
    """A conversation whose turns are texts or clips."""

    turns: list[tuple[Role, str | Clip]]
    id: str | None = None
    untrained: tuple[int, ...] = ()
    """The numbers, from 0, of the replies with weight 0."""
    weights: tuple[tuple[int, float], ...] = ()
    """The number and weight of each reply whose weight is neither 0 nor 1."""

    def weight_of(self, turn: int) -> float:
        return dict(self.weights).get(turn, int(turn not in self.untrained))

    def particulars(self) -> Any:
        paths = [said.path for _, said in self.turns if isinstance(said, Clip)]
        return paths, self.untrained, *self.weights

    def content(self) -> Any:
        # A clip's folder is left out, so that moving the audio moves nothing between splits.
        return [
            (
                role,
                said
                if isinstance(said, str)
                else (os.path.basename(said.path), said.position, said.start, said.frames),
            )
            for role, said in self.turns
        ]


def matches(row: Row) -> bool:
    turns = row.get("conversations")
    typed = isinstance(turns, list) and any(
        isinstance(t, dict) and fields.has(t, "type", "Type", "TYPE") for t in turns
    )
    return typed or fields.has(row, "audio_filepath")


def parse(row: Row) -> Spoken:
    turns: list[tuple[Role, str | Clip]] = []
    weights: dict[int, float] = {}
    if system := fields.text(row, "system", "system_prompt"):
        turns.append(("system", system))
    if fields.has(row, "conversations"):
        for turn in objects(row.pop("conversations"), "the list of turns"):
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
    untrained = tuple(number for number, weight in weights.items() if not weight)
    others = tuple((number, weight) for number, weight in weights.items() if weight not in (0, 1))
    return Spoken(turns, fields.name(row, "id"), untrained, others)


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
