"""A loader's place as a small JSON object, and the way back."""

from __future__ import annotations

import math
from collections.abc import Mapping, Sized
from dataclasses import replace
from typing import Annotated, Any

import msgspec

from tokenloom.core.errors import UsageError
from tokenloom.loader.phases import Count, Phase, as_first_placed
from tokenloom.loader.position import Position
from tokenloom.loader.route import Visit
from tokenloom.loader.schedule import Schedule

VERSION = 2
"""The newest that this release reads. A state is written as 1 unless that would be misread."""
DEFAULTS = {"plan": "whole", "weight_by": "rows"}
"""What a state means if it does not say."""

Size = Annotated[int, msgspec.Meta(ge=1)]


class State(msgspec.Struct, omit_defaults=True):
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
    phases: list[Phase] = []
    """Those after the first, which has `weights`."""
    drop_last: bool = False
    visits: list[tuple[Count, Count, Count]] = []
    """Under "blocks", where each cursor lies, so that resuming need open no other block."""
    worker_epoch: Count | None = None
    """If it is the state of one of a DataLoader's workers: the epoch that it is serving."""


def save(
    position: Position,
    schedule: Schedule,
    fixed: dict[str, Any],
    settings: dict[str, Any],
    worker_epoch: int | None,
) -> dict[str, Any]:
    first, *later = schedule.mixture.phases if schedule.mixture else [None]
    stated = {name: value for name, value in fixed.items() if (name, value) not in DEFAULTS.items()}
    routes = zip((stream.route for stream in schedule.streams), position.cursors, strict=True)
    state = State(
        VERSION if later or stated.keys() & DEFAULTS else 1,
        stated,
        list(position.cursors),
        list(first.weights) if first else None,
        list(position.drawn),
        position.batches,
        schedule.size,
        schedule.world_size,
        schedule.accumulate,
        settings,
        list(filter(None, later)),
        schedule.drop_last,
        [route.visit_at(cursor) for route, cursor in routes if not route.blocks.is_whole],
        worker_epoch,
    )
    return msgspec.json.decode(msgspec.json.encode(state), type=dict[str, Any])


def parse(saved: Mapping[str, Any]) -> State:
    if (
        isinstance(saved, Mapping)
        and isinstance(version := saved.get("version"), int)
        and version > VERSION
    ):
        raise UsageError(f"The state has version {version}, from a newer tokenloom. Upgrade.")
    try:
        state = msgspec.convert(saved, State)
    except msgspec.ValidationError as error:
        raise UsageError(f"This is not a loader's state: {error}.") from None
    state.fixed = DEFAULTS | state.fixed
    return state


def restore(
    state: State, schedule: Schedule, fixed: dict[str, Any], settings: dict[str, Any]
) -> tuple[Position, Schedule]:
    """Where to go on from, and the schedule with its phases at the rows that they had."""
    _refuse_changes(settings | state.settings | state.fixed, state.settings | settings | fixed)
    phases = (Phase(0, tuple(state.weights or ())), *state.phases)
    _check_shape(state, phases, schedule)
    for stream, visit in zip(schedule.streams, state.visits, strict=False):
        stream.route.last = Visit(*visit)

    position = Position(tuple(state.cursors), tuple(state.drawn), state.batches)
    sizes = state.size, state.world_size, state.accumulate
    then = now = None
    if schedule.mixture:
        then = replace(schedule.mixture, phases=phases)
        is_resized = math.prod(sizes) != schedule.step_size
        placed = as_first_placed(schedule.mixture.phases, phases, is_resized=is_resized)
        now = replace(then, phases=placed)
    schedule = replace(schedule, mixture=now)
    if (before := Schedule(schedule.streams, then, *sizes, state.drop_last)) != schedule:
        if state.worker_epoch is not None:
            raise UsageError(
                "This state is one DataLoader worker's, and holds only on the same sizes and "
                "weights. To resume on others, iterate the loader itself, and save its state."
            )
        position = schedule.past_dropped_rows(before.settled(position))
    if then and now and then.phase_at(position.row).weights != now.phase_at(position.row).weights:
        # New shares hold from here on. They do not make up for the past.
        position = replace(position, drawn=schedule.start().drawn)
    return position, schedule


def _refuse_changes(then: dict[str, Any], now: dict[str, Any]) -> None:
    names = [name for name in now | then if then.get(name) != now.get(name)]
    if names == ["blocks"]:
        raise UsageError(
            "Cannot resume, since the examples lie in other shards, and so in other blocks.\n"
            "Build the stores from the same files and with the same shard_bytes as before."
        )
    if changes := [
        f"{name} was {then.get(name)!r}, and is now {now.get(name)!r}"
        for name in names
        if name != "blocks"
    ]:
        raise UsageError(
            f"Cannot resume, since the batches would not be the same: {'; '.join(changes)}.\n"
            "Only batch_size, world_size, accumulate, drop_last, the weights and the phases may "
            "change."
        )


def _check_shape(state: State, phases: tuple[Phase, ...], schedule: Schedule) -> None:
    lists: list[Sized] = [state.cursors, state.drawn, state.visits or state.cursors]
    weights = [phase.weights for phase in phases if schedule.mixture]
    turns = zip(state.visits, schedule.streams, strict=False)
    if (
        any(len(each) != len(schedule.streams) for each in (*lists, *weights))
        or not all(map(any, weights))
        or any(turn >= len(stream.route.blocks) for (_, turn, _), stream in turns)
    ):
        raise UsageError("This is not a loader's state: it has no place for each source.")
