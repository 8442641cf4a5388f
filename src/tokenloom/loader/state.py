"""A loader's place as a small JSON object, and the way back."""

from __future__ import annotations

import dataclasses
from collections.abc import Mapping
from typing import Annotated, Any

import msgspec

from tokenloom.core.errors import UsageError
from tokenloom.loader.schedule import Position, Schedule

VERSION = 1

Count = Annotated[int, msgspec.Meta(ge=0)]
Size = Annotated[int, msgspec.Meta(ge=1)]


class _State(msgspec.Struct, omit_defaults=True):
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
    settings: dict[str, Any] = {}
    """What else decides the batches. The first release kept none of it, so any may be absent."""


def save(
    position: Position, schedule: Schedule, fixed: dict[str, Any], settings: dict[str, Any]
) -> dict[str, Any]:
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
        settings,
    )
    return dict(msgspec.to_builtins(state))


def restore(
    saved: Mapping[str, Any], schedule: Schedule, fixed: dict[str, Any], settings: dict[str, Any]
) -> Position:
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
    then, now = settings | state.settings | state.fixed, state.settings | settings | fixed
    changes = [
        f"{name} was {then.get(name)!r}, and is now {now.get(name)!r}"
        for name in now | then
        if then.get(name) != now.get(name)
    ]
    if changes:
        raise UsageError(
            f"Cannot resume, since the batches would not be the same: {'; '.join(changes)}.\n"
            "Only batch_size, world_size, accumulate and the weights may change."
        )
    if not len(state.cursors) == len(state.drawn) == len(schedule.streams):
        raise UsageError("This is not a loader's state: it has no cursor for each source.")

    position = Position(tuple(state.cursors), tuple(state.drawn), state.batches)
    weights = tuple(state.weights) if state.weights else None
    before = Schedule(schedule.streams, weights, state.size, state.world_size, state.accumulate)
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
