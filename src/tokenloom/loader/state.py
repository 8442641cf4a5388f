"""A loader's place as a small JSON object, and the way back."""

from __future__ import annotations

import dataclasses
from collections.abc import Mapping
from typing import Annotated, Any

import msgspec

from tokenloom.errors import UsageError
from tokenloom.loader.schedule import Position, Schedule

VERSION = 1
_ALWAYS_SAVED = {"stores", "mixture", "seq_len", "batching", "shuffle", "seed"}

Count = Annotated[int, msgspec.Meta(ge=0)]
Size = Annotated[int, msgspec.Meta(ge=1)]


class _State(msgspec.Struct):
    version: int
    fixed: dict[str, Any]
    """What decides the sequence of rows, and so may not change."""
    cursors: list[Count]
    weights: list[Count] | None
    drawn: list[Count]
    batches: Count
    size: Size
    world_size: Size
    accumulate: Size


def save(position: Position, schedule: Schedule, fixed: dict[str, Any]) -> dict[str, Any]:
    state = _State(
        VERSION,
        fixed,
        list(position.cursors),
        list(schedule.weights) if schedule.weights else None,
        list(position.drawn),
        position.batches,
        schedule.size,
        schedule.world_size,
        schedule.accumulate,
    )
    return dict(msgspec.to_builtins(state))


def restore(saved: Mapping[str, Any], schedule: Schedule, fixed: dict[str, Any]) -> Position:
    if (
        isinstance(saved, Mapping)
        and isinstance(version := saved.get("version"), int)
        and version > VERSION
    ):
        raise UsageError(f"The state has version {version}, from a newer tokenloom. Upgrade.")
    try:
        state = msgspec.convert(saved, _State)
    except msgspec.ValidationError as error:
        raise UsageError(f"This is not a loader's state: {error}.") from None
    if not state.fixed.keys() >= _ALWAYS_SAVED:
        raise UsageError("This is not a loader's state: it does not say what it was loading.")
    # A state from before a setting was recorded cannot disagree about it.
    changes = [
        f"{name} was {state.fixed[name]!r}, and is now {value!r}"
        for name, value in fixed.items()
        if state.fixed.get(name, value) != value
    ]
    if changes:
        raise UsageError(
            f"Cannot resume, since the batches would not be the same: {'; '.join(changes)}.\n"
            "Only batch_size, world_size, accumulate and the weights may change."
        )
    if not len(state.cursors) == len(state.drawn) == len(schedule.lanes):
        raise UsageError("This is not a loader's state: it has no cursor for each source.")

    position = Position(tuple(state.cursors), tuple(state.drawn), state.batches)
    weights = tuple(state.weights) if state.weights else None
    before = Schedule(schedule.lanes, weights, state.size, state.world_size, state.accumulate)
    if before != schedule:
        if "worker_epoch" in saved:
            raise UsageError(
                "This state is one DataLoader worker's, and holds only on the same sizes and "
                "weights. To resume on others, iterate the loader itself, and save its state."
            )
        position = before.settled(position)
    if weights != schedule.weights:
        # New shares hold from here on. They do not make up for the past.
        position = dataclasses.replace(position, drawn=schedule.start().drawn)
    return position
