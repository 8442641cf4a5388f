"""An example, and the rows of a batch, each as a card."""

from __future__ import annotations

from collections.abc import Mapping, Sequence
from typing import Any

import numpy as np
from markupsafe import Markup

from tokenloom.core.errors import plural
from tokenloom.core.examples import IGNORE
from tokenloom.display.markup import element, joined
from tokenloom.display.passage import passage
from tokenloom.display.tokens import Shown, tokens_of

MOST_TOKENS = 2000
_MOST_IN_A_BATCH = 6000
_MOST_ROWS = 32


def card(title: object, facts: Sequence[object], *body: object) -> Markup:
    notes = (element("span", "", fact) for fact in facts if fact is not None)
    return element(
        "div", "tl-card", element("div", "tl-head", element("b", "", title), *notes), *body
    )


def example_card(
    store: Shown, example: Mapping[str, Any], number: int, most: int = MOST_TOKENS
) -> Markup:
    length, labelled = example["total_length"], int(np.sum(example["labels"] != IGNORE))
    facts = (
        f"{example['file']}:{example['line']}",
        f"{plural(length, 'token')}, {labelled:,} labelled",
    )
    return card(
        f"Example {number:,}",
        facts,
        passage(tokens_of(store, example, most), length),
        *(element("div", "tl-side", line) for line in side_lines(store, example)),
    )


def side_lines(store: Shown, example: Mapping[str, Any]) -> list[str]:
    """What the task shows under an example."""
    return list(store.spec.side_lines(store, example)) if store.spec.side_lines else []


def batch_cards(batch: Any, stores: Sequence[Shown]) -> Markup:
    """Each row of a `Batch` with its segments, read from the batch's own arrays."""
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
    if len(rows) > _MOST_ROWS:
        cards.append(
            element("div", "tl-side", f"… and {plural(len(rows) - _MOST_ROWS, 'row')} more")
        )
    return joined(cards)


def _row_map(lengths: list[int], width: int) -> Markup:
    bars = (element("i", style=f"width:{length / width:.3%}") for length in lengths)
    return element("div", "tl-map", *bars)
