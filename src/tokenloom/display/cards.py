"""An example, and the rows of a batch, each as a card."""

from __future__ import annotations

from collections.abc import Mapping, Sequence
from itertools import groupby, islice
from typing import Any

import numpy as np
from markupsafe import Markup

from tokenloom.core.errors import plural
from tokenloom.core.examples import IGNORE
from tokenloom.display.markup import element, joined
from tokenloom.display.passage import passage
from tokenloom.display.tokens import Shown, tokens_of
from tokenloom.display.trees import outline

_MOST_TOKENS = 2000
_MOST_IN_A_BATCH = 6000
_MOST_ROWS = 32
_MOST_RUNS = 12


def card(title: object, facts: Sequence[object], *body: object) -> Markup:
    notes = (element("span", "", fact) for fact in facts if fact is not None)
    return element(
        "div", "tl-card", element("div", "tl-head", element("b", "", title), *notes), *body
    )


def example_card(store: Shown, example: Mapping[str, Any], number: int) -> Markup:
    return card(
        f"Example {name_of(store, example, number)}",
        (f"{example['file']}:{example['line']}", size_of(example)),
        passage(tokens_of(store, example, _MOST_TOKENS), example["total_length"]),
        *(element("div", "tl-side", line) for line in side_lines(store, example)),
    )


def size_of(example: Mapping[str, Any]) -> str:
    labelled = int(np.sum(example["labels"] != IGNORE))
    return f"{plural(example['total_length'], 'token')}, {labelled:,} labelled"


def side_lines(store: Shown, example: Mapping[str, Any]) -> list[str]:
    """What is shown under an example: the task's own lines, and any floats of its labels."""
    lines = list(store.spec.side_lines(store, example)) if store.spec.side_lines else []
    for field in store.schema:
        if field.is_optional:
            runs = groupby(example[field.name][example["labels"] != IGNORE].tolist())
            shown = [
                f"{value:.4g} × {len(list(run)):,}" for value, run in islice(runs, _MOST_RUNS + 1)
            ]
            lines.append(
                f"{field.name}: {', '.join(shown[:_MOST_RUNS])}{', …' * (len(shown) > _MOST_RUNS)}"
            )
    return lines


def name_of(store: Shown, example: Mapping[str, Any], number: int) -> str:
    """Its number, and its side if it has one."""
    side = store.schema.with_role("side")
    return f"{number:,} ({example[side.name]})" if side else f"{number:,}"


def batch_cards(batch: Any, stores: Sequence[Shown]) -> Markup:
    """Each row of a `Batch` with its segments, read from the batch's own arrays."""
    if batch.branches:
        return _tree_cards(batch, stores)
    ids = np.array(batch["input_ids"].tolist())
    labels = np.array(batch["labels"].tolist()) if "labels" in batch else np.full_like(ids, IGNORE)
    rows: list[list[tuple[int, int, int, int]]] = [[] for _ in ids]
    for (store, number), (row, start, length) in zip(batch.examples, batch.places, strict=True):
        rows[row].append((store, number, start, length))
    most = max(_MOST_IN_A_BATCH // max(sum(map(len, rows[:_MOST_ROWS])), 1), 40)
    cards = []
    for row, segments in enumerate(rows[:_MOST_ROWS]):
        parts = []
        for store, number, start, length in segments:
            own = {"input_ids": ids[row, start:][:length]}
            if stores[store].schema.labels_stand_apart:
                own["labels"] = labels[row][labels[row] != IGNORE]
            else:
                own["labels"] = labels[row, start:][:length]
            source = f"store {store}, " * (len(stores) > 1)
            title = element(
                "div", "tl-side", f"{source}example {number:,}, from position {start:,}"
            )
            parts.append(
                element("div", "tl-segment", title, passage(tokens_of(stores[store], own, most)))
            )
        lengths = [length for *_, length in segments]
        facts = (
            plural(len(segments), "example") if segments else "filler",
            f"{int(np.sum(labels[row] != IGNORE)):,} labelled",
            f"{ids.shape[1] - sum(lengths):,} of {ids.shape[1]:,} padding",
        )
        cards.append(card(f"Row {row}", facts, _row_map(lengths, ids.shape[1]), *parts))
    return joined([*cards, _more_rows(len(rows))])


def _tree_cards(batch: Any, stores: Sequence[Shown]) -> Markup:
    ids, labels = (np.array(batch[name].tolist()) for name in ("input_ids", "labels"))
    paths, width, cards = batch.branches.paths, ids.shape[1], []
    sides = [f" ({side})" for side in batch.sides] or [""] * len(batch.examples)
    names = [f"{number:,}{side}" for (_, number), side in zip(batch.examples, sides, strict=True)]
    for row in range(min(len(ids), _MOST_ROWS)):
        own = [number for number, place in enumerate(batch.places) if place[0] == row]
        stretches = list(
            outline(*([each.ravel()[paths[n]] for n in own] for each in (ids, labels)))
        )
        most = max(_MOST_IN_A_BATCH // max(len(stretches) * min(len(ids), _MOST_ROWS), 1), 40)
        own_names, lengths = (
            [names[n] for n in own],
            [len(each.example["input_ids"]) for each in stretches],
        )
        parts = (
            element(
                "div",
                "tl-segment",
                element("div", "tl-side", each.title(own_names)),
                passage(
                    tokens_of(stores[batch.examples[own[each.members[0]]][0]], each.example, most)
                ),
                style=f"margin-inline-start:{2 * each.indent}em",
            )
            for each in stretches
        )
        flat = sum(len(paths[number]) for number in own)
        facts = (
            f"a tree of {plural(len(own), 'example')}" if own else "filler",
            f"{sum(lengths):,} tokens in place of {flat:,}",
        )
        cards.append(card(f"Row {row}", facts, _row_map(lengths, width), *parts))
    return joined([*cards, _more_rows(len(ids))])


def _more_rows(count: int) -> Markup | None:
    more = count - _MOST_ROWS
    return element("div", "tl-side", f"… and {plural(more, 'row')} more") if more > 0 else None


def _row_map(lengths: list[int], width: int) -> Markup:
    bars = (element("i", style=f"width:{length / width:.3%}") for length in lengths)
    return element("div", "tl-map", *bars)
