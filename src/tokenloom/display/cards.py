"""An example, and the rows of a batch, each as a card."""

from __future__ import annotations

from collections.abc import Mapping, Sequence
from typing import TYPE_CHECKING, Any

import numpy as np
from markupsafe import Markup

from tokenloom.display.markup import element, joined
from tokenloom.display.passage import passage
from tokenloom.display.tokens import tokens_of
from tokenloom.errors import plural
from tokenloom.examples import IGNORE

if TYPE_CHECKING:
    from tokenloom.loader.batch import Batch
    from tokenloom.store.store import Store

MOST_TOKENS = 2000
_MOST_IN_A_BATCH = 6000
_MOST_ROWS = 32


def card(title: object, facts: Sequence[object], *body: object) -> Markup:
    notes = (element("span", "", fact) for fact in facts if fact is not None)
    return element(
        "div", "tl-card", element("div", "tl-head", element("b", "", title), *notes), *body
    )


def example_card(
    store: Store, example: Mapping[str, Any], number: int, most: int = MOST_TOKENS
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


def side_lines(store: Store, example: Mapping[str, Any]) -> list[str]:
    """A molecule's conditions, or a cloze item's options."""
    lines = []
    for name, value in example.get("context", {}).items():
        names = store.context[name]
        shown = "missing" if value is None else f"{value:g}" if names is None else names[value]
        lines.append(f"{name}: {shown}")
    if fragments := example.get("fragments"):
        lines.append(f"fragments: {'  '.join(fragments)}")
    for number, option in enumerate(example.get("options", ())):
        lines.append(f"{'✓' if number == example['answer'] else '·'} {option}")
    return lines


def batch_cards(batch: Batch, stores: Sequence[Store]) -> Markup:
    """Each row's segments, read from the batch's own arrays."""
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
            own = {"input_ids": ids[row, start:][:length], "labels": labels[row, start:][:length]}
            if batch.objective == "seq2seq":
                own["labels"] = labels[row][labels[row] != IGNORE]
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
