"""What a run will see, worked out from its plan."""

from __future__ import annotations

import dataclasses
from collections import Counter
from collections.abc import Iterator
from typing import Any

import numpy as np

from tokenloom.core.errors import Finding
from tokenloom.loader import mixing
from tokenloom.loader.groups import groups_of
from tokenloom.loader.loader import Loader
from tokenloom.loader.plans import RowRule
from tokenloom.loader.sources import LoaderSource
from tokenloom.loader.streams import SourceStream
from tokenloom.training.objectives.base import NO_LIMIT

MOST_EPOCHS = 4
_WORTH_A_TREE = 1.05
_MOST_TO_DRAW = 1_000_000


def forecast(loader: Loader, steps: int | None = None) -> dict[str, Any]:
    """Per source, the rows, tokens, labels and epochs of the first `steps` optimiser steps.

    By default the run lasts until every source has been seen once. Under "bucket", `rows` counts
    batches. `fill` is the share of a row, or of a bucket, that is not padding. `computed` is
    `tokens` without those that a tree shares within a record. A row may share yet more.
    """
    steps = steps or _steps_to_see_all(loader)
    sources: list[dict[str, Any]] = []
    findings: list[Finding] = []
    counts = _rows_taken(loader, steps)
    for source, stream, cuts, count in zip(
        loader.sources, loader.schedule.streams, loader.cuts, counts, strict=True
    ):
        seen = _seen(loader, stream, count)
        epochs = count / stream.size
        sources.append(
            {
                "name": source.name,
                "weight": source.weight,
                "share": count / sum(counts),
                "rows": count,
                **{name: seen[name] for name in ("tokens", "computed", "labels")},
                "epochs": epochs,
                "fill": seen["computed"] / seen["room"] if seen["room"] else None,
                "overflow": dataclasses.asdict(cuts),
            }
        )
        findings += _saving_of_trees(loader, source, stream)
        if epochs > MOST_EPOCHS:
            message = (
                f"the run repeats this source {epochs:.1f} times\n"
                f"Past about {MOST_EPOCHS}, repeats teach little and invite memorising.\n"
                "Lower its weight, add data, or take fewer steps."
            )
            findings.append(Finding("warning", "repeated-source", source.name, None, message))
    totals = {
        name: sum(each[name] for each in sources)
        for name in ("rows", "tokens", "computed", "labels")
    }
    return {
        "steps": steps,
        "batching": loader.batching,
        **totals,
        "sources": sources,
        "findings": findings,
    }


def _saving_of_trees(
    loader: Loader, source: LoaderSource, stream: SourceStream
) -> Iterator[Finding]:
    if loader.batching == "tree" or loader.prompts_only or not loader.objective.packs:
        return
    if any(store.schema.tells_equal_ids_apart for store in source.stores):
        return
    rule = RowRule("tree", loader.rule.limit or NO_LIMIT)
    distinct = sum(
        int(groups_of(store, loader.objective, rule).costs.sum()) for store in source.stores
    )
    if (flat := int(stream.groups.pieces.lengths.sum())) > _WORTH_A_TREE * distinct:
        message = (
            f'batching="tree" would compute {distinct:,} tokens an epoch, in place of {flat:,}\n'
            "A record's examples begin alike, and a tree has each beginning once. It is as exact."
        )
        yield Finding("note", "shared-beginnings", source.name, None, message)


def _steps_to_see_all(loader: Loader) -> int:
    schedule = loader.schedule
    weights = schedule.weights or (1,)
    pairs = zip(schedule.streams, weights, strict=True)
    rows = max(-(-stream.size * sum(weights) // weight) for stream, weight in pairs if weight)
    return -(-rows // schedule.step_size)


def _rows_taken(loader: Loader, steps: int) -> list[int]:
    schedule = loader.schedule
    if (weights := schedule.weights) is None:
        epochs, rest = divmod(steps, len(loader) // schedule.accumulate)
        return [epochs * schedule.streams[0].size + rest * schedule.step_size]
    # The mixer starts afresh whenever every source has had exactly its share.
    rounds, rest = divmod(steps * schedule.step_size, sum(weights))
    if rest > _MOST_TO_DRAW:
        return [rounds * weight + round(rest * weight / sum(weights)) for weight in weights]
    drawn = mixing.draw(weights, [0] * len(weights), rest)
    return [rounds * weight + drawn.count(source) for source, weight in enumerate(weights)]


def _seen(loader: Loader, stream: SourceStream, count: int) -> Counter[str]:
    """The tokens and labels in a stream's first `count` rows, and the room that they take."""
    epochs, rest = divmod(count, stream.size)
    seen = _in_epoch(loader, stream, epochs, rest)
    if epochs:
        seen.update(
            {
                name: epochs * total
                for name, total in _in_epoch(loader, stream, 0, stream.size).items()
            }
        )
    return seen


def _in_epoch(loader: Loader, stream: SourceStream, epoch: int, count: int) -> Counter[str]:
    seen: Counter[str] = Counter()
    groups = stream.groups
    for start in range(0, count, stream.page_size):
        rows = stream.planned(epoch, start, min(start + stream.page_size, count))
        costs, pieces = groups.costs[rows.values], groups.pieces_in(rows).values
        tokens = stream.objective.sizes(groups.pieces.take(pieces))
        seen.update(tokens=int(tokens.sum()), labels=int(stream.targets_of(pieces).sum()))
        seen["computed"] += int((costs if loader.batching == "tree" else tokens).sum())
        if loader.rule.shares_rows:
            seen["room"] += len(rows) * loader.rule.room
        elif loader.batching == "bucket":
            seen["room"] += int(np.maximum.reduceat(costs, rows.starts) @ rows.lengths)
    return seen
