"""What a run will see, worked out from its plan."""

from __future__ import annotations

import math
from collections import Counter
from collections.abc import Iterator
from fractions import Fraction
from itertools import pairwise
from typing import Any

import numpy as np

from tokenloom.core.errors import Finding
from tokenloom.loader.groups import groups_of
from tokenloom.loader.loader import Loader
from tokenloom.loader.mixture import Mixture
from tokenloom.loader.plans import RowRule
from tokenloom.loader.sources import LoaderSource
from tokenloom.loader.streams import SourceStream
from tokenloom.training.objectives.base import NO_LIMIT

MOST_EPOCHS = 4
_WORTH_A_TREE = 1.05
_COUNTS = "rows", "examples", "tokens", "computed", "labels"


def forecast(loader: Loader, steps: int | None = None) -> dict[str, Any]:
    """Per source and phase, what the first `steps` optimiser steps hold. See `tokenloom.plan`."""
    schedule, mixture = loader.schedule, loader.schedule.mixture
    steps = steps or _steps_to_see_all(loader)
    end = schedule.before_batch(steps * schedule.accumulate)
    dropped = 0
    if mixture:
        stops = [min(phase.from_row, end.row) for phase in mixture.phases]
        places = [*(mixture.after(schedule.start(), row) for row in stops), end]
        spans = [zip(a.cursors, b.cursors, strict=True) for a, b in pairwise(places)]
        seen = [
            [
                _seen(loader, stream, *span)
                for stream, span in zip(schedule.streams, own, strict=True)
            ]
            for own in spans
        ]
    else:
        (stream,) = schedule.streams
        dropped = stream.size % schedule.step_size * schedule.drop_last
        seen = [[_seen(loader, stream, 0, end.row, dropped)]]
    by_source = [sum(own, Counter[str]()) for own in zip(*seen, strict=True)]
    total = sum(by_source, Counter())

    sources, findings = [], list[Finding]()
    for source, stream, own in zip(loader.sources, schedule.streams, by_source, strict=True):
        epochs = own["rows"] / (stream.size - dropped)
        sources.append(
            {
                "name": source.name,
                "weight": source.weight,
                **_counts(own, total, loader.weight_by),
                "epochs": epochs,
                "fill": own["computed"] / own["room"] if own["room"] else None,
                "overflow": stream.route.blocks.cuts().counts,
            }
        )
        findings += [*_saving_of_trees(loader, source, stream), *_repeats(source, epochs)]
    phases = list(_phases(loader, mixture, seen)) if mixture and mixture.phases[1:] else []
    return {
        "steps": steps,
        "batching": loader.batching,
        "plan": loader.plan,
        "weight_by": loader.weight_by,
        **{name: total[name] for name in _COUNTS},
        "dropped_rows": dropped,
        "sources": sources,
        "phases": phases,
        "findings": findings + list(_unreached(phases, steps)),
    }


def _counts(own: Counter[str], total: Counter[str], unit: str) -> dict[str, float]:
    return {"share": own[unit] / max(total[unit], 1), **{name: own[name] for name in _COUNTS}}


def _phases(
    loader: Loader, mixture: Mixture, seen: list[list[Counter[str]]]
) -> Iterator[dict[str, Any]]:
    for phase, by_source in zip(mixture.phases, seen, strict=True):
        total = sum(by_source, Counter())
        yield {
            "from_row": phase.from_row,
            "from_step": phase.from_row // loader.schedule.step_size,
            "rows": total["rows"],
            "sources": [
                {"name": source.name, **_counts(own, total, loader.weight_by)}
                for source, own in zip(loader.sources, by_source, strict=True)
            ],
        }


def _unreached(phases: list[dict[str, Any]], steps: int) -> Iterator[Finding]:
    for phase in phases:
        if phase["from_step"] >= steps:
            message = (
                f"the phase from row {phase['from_row']:,} never begins\n"
                f"It would at step {phase['from_step']:,}. Move it earlier, or take more steps."
            )
            yield Finding("warning", "unreached-phase", "phases", None, message)


def _repeats(source: LoaderSource, epochs: float) -> Iterator[Finding]:
    if epochs > MOST_EPOCHS:
        message = (
            f"the run repeats this source {epochs:.1f} times\n"
            f"Past about {MOST_EPOCHS}, repeats teach little and invite memorising.\n"
            "Lower its weight, add data, or take fewer steps."
        )
        yield Finding("warning", "repeated-source", source.name, None, message)


def _saving_of_trees(
    loader: Loader, source: LoaderSource, stream: SourceStream
) -> Iterator[Finding]:
    if loader.batching == "tree" or loader.prompts_only or not loader.objective.packs:
        return
    if any(store.schema.tells_equal_ids_apart for store in source.stores):
        return
    rule, blocks = RowRule("tree", loader.rule.limit or NO_LIMIT), stream.route.blocks
    parts = (part for own in blocks.each_in(blocks.members) for part in own)
    distinct = sum(int(groups_of(part, loader.objective, rule).costs.sum()) for part in parts)
    if (flat := stream.route.totals["tokens"]) > _WORTH_A_TREE * distinct:
        message = (
            f'batching="tree" would compute {distinct:,} tokens an epoch, in place of {flat:,}\n'
            "A record's examples begin alike, and a tree has each beginning once. It is as exact."
        )
        yield Finding("note", "shared-beginnings", source.name, None, message)


def _steps_to_see_all(loader: Loader) -> int:
    """But for a source that the last phase leaves out before it has all been seen."""
    schedule, mixture = loader.schedule, loader.schedule.mixture
    if not mixture:
        return len(loader) // schedule.accumulate
    needed = {n: rows for n in range(len(schedule.streams)) if (rows := _rows_to_see(mixture, n))}
    steps = math.ceil(max(needed.values()) / schedule.step_size)
    # That went by each source's mean row, and the rows themselves vary.
    position = mixture.after(schedule.start(), steps * schedule.step_size)
    weights = mixture.phases[-1].weights
    while any(position.cursors[n] < schedule.streams[n].size for n in needed if weights[n]):
        more = steps // 1000 + 1
        position, steps = mixture.after(position, more * schedule.step_size), steps + more
    return steps


def _rows_to_see(mixture: Mixture, source: int) -> Fraction | None:
    """About how many of the mixture's rows hold one epoch of a source. None if none do."""
    totals = [stream.route.totals for stream in mixture.streams]
    left = Fraction(totals[source]["rows"])
    for phase, later in zip(mixture.phases, [*mixture.phases[1:], None], strict=True):
        paces = [
            Fraction(weight * own["rows"], own[mixture.unit])
            for weight, own in zip(phase.weights, totals, strict=True)
        ]
        share = paces[source] / sum(paces)
        held = share * (later.from_row - phase.from_row) if later else left
        if share and left <= held:
            return phase.from_row + left / share
        left -= held
    return None


def _seen(
    loader: Loader, stream: SourceStream, start: int, stop: int, dropped: int = 0
) -> Counter[str]:
    """What the rows between two cursors hold, but for the last `dropped` of each epoch."""
    size, seen = stream.size, Counter[str]()
    whole = range(-(-start // size), stop // size)
    if len(whole) > 1 and not dropped:  # Each whole epoch holds the same.
        once = _seen(loader, stream, 0, size)
        seen.update({name: len(whole) * count for name, count in once.items()})
        spans = [(start, whole.start * size), (whole.stop * size, stop)]
    else:
        firsts = range(start - start % size, stop, size)
        spans = [(max(first, start), min(first + size - dropped, stop)) for first in firsts]
    for page, first, last in (each for span in spans for each in stream.pages(*span)):
        own = slice(first - page.first, last - page.first)
        rows = page.groups.take(np.arange(own.start, own.stop))
        costs = page.block.groups.costs[rows.values]
        counts = {unit: int(page.amounts(unit)[own].sum()) for unit in ("examples", "tokens")}
        seen.update(counts, rows=len(rows), labels=int(np.diff(page.running_labels())[own].sum()))
        seen["computed"] += int(costs.sum()) if loader.batching == "tree" else counts["tokens"]
        if loader.rule.shares_rows:
            seen["room"] += len(rows) * loader.rule.room
        elif loader.batching == "bucket":
            seen["room"] += int(np.maximum.reduceat(costs, rows.starts) @ rows.lengths)
    return seen
