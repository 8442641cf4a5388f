"""What a run will see, worked out from its plan without reading a token."""

from __future__ import annotations

import dataclasses
from collections import Counter
from typing import Any

import numpy as np

from tokenloom.errors import Finding
from tokenloom.loader import mixing
from tokenloom.loader.lane import Lane
from tokenloom.loader.loader import Loader

MOST_EPOCHS = 4
_GROUPS_AT_ONCE = 4096
_MOST_TO_DRAW = 1_000_000


def forecast(loader: Loader, steps: int | None = None) -> dict[str, Any]:
    """Per source, the rows, tokens, labels and epochs of the first `steps` optimiser steps.

    By default the run lasts until every source has been seen once. Under "bucket", `rows` counts
    batches. `fill` is the share of a row, or of a bucket, that is not padding.
    """
    steps = steps or _steps_to_see_all(loader)
    sources: list[dict[str, Any]] = []
    findings = []
    counts = _groups_taken(loader, steps)
    for source, lane, cuts, count in zip(
        loader.sources, loader.schedule.lanes, loader.cuts, counts, strict=True
    ):
        seen = _seen(loader, lane, count)
        epochs = count / lane.size
        sources.append(
            {
                "name": source.name,
                "weight": source.weight,
                "share": count / sum(counts),
                "rows": count,
                **{name: seen[name] for name in ("tokens", "labels")},
                "epochs": epochs,
                "fill": seen["tokens"] / seen["room"] if seen["room"] else None,
                "overflow": dataclasses.asdict(cuts),
            }
        )
        if epochs > MOST_EPOCHS:
            message = (
                f"the run repeats this source {epochs:.1f} times\n"
                f"Past about {MOST_EPOCHS}, repeats teach little and invite memorising.\n"
                "Lower its weight, add data, or take fewer steps."
            )
            findings.append(Finding("warning", "repeated-source", source.name, None, message))
    totals = {name: sum(each[name] for each in sources) for name in ("rows", "tokens", "labels")}
    return {
        "steps": steps,
        "batching": loader.batching,
        **totals,
        "sources": sources,
        "findings": findings,
    }


def _steps_to_see_all(loader: Loader) -> int:
    schedule = loader.schedule
    weights = schedule.weights or (1,)
    pairs = zip(schedule.lanes, weights, strict=True)
    rows = max(-(-lane.size * sum(weights) // weight) for lane, weight in pairs if weight)
    return -(-rows // schedule.step_size)


def _groups_taken(loader: Loader, steps: int) -> list[int]:
    schedule = loader.schedule
    if (weights := schedule.weights) is None:
        epochs, rest = divmod(steps, len(loader) // schedule.accumulate)
        return [epochs * schedule.lanes[0].size + rest * schedule.step_size]
    # The mixer starts afresh whenever every source has had exactly its share.
    rounds, rest = divmod(steps * schedule.step_size, sum(weights))
    if rest > _MOST_TO_DRAW:
        return [rounds * weight + round(rest * weight / sum(weights)) for weight in weights]
    drawn = mixing.draw(weights, [0] * len(weights), rest)
    return [rounds * weight + drawn.count(source) for source, weight in enumerate(weights)]


def _seen(loader: Loader, lane: Lane, count: int) -> Counter[str]:
    """The tokens and labels in a lane's first `count` groups, and the room that they take."""
    epochs, rest = divmod(count, lane.size)
    seen = _in_epoch(loader, lane, epochs, rest)
    if epochs:
        seen.update(
            {name: epochs * total for name, total in _in_epoch(loader, lane, 0, lane.size).items()}
        )
    return seen


def _in_epoch(loader: Loader, lane: Lane, epoch: int, count: int) -> Counter[str]:
    seen: Counter[str] = Counter()
    for start in range(0, count, _GROUPS_AT_ONCE):
        groups = lane.plan.groups(
            np.arange(start, min(start + _GROUPS_AT_ONCE, count)), lane.key(epoch)
        )
        lengths = lane.pieces.lengths[groups.values]
        seen.update(tokens=int(lengths.sum()), labels=int(lane.pieces.targets[groups.values].sum()))
        if loader.batching == "pack":
            seen["room"] += len(groups) * loader.grouping.room
        elif loader.batching == "bucket":
            seen["room"] += int(np.maximum.reduceat(lengths, groups.starts) @ groups.lengths)
    return seen
