"""Where a run's loss comes from."""

from __future__ import annotations

import pyarrow as pa
from markupsafe import Markup

from tokenloom.core.rows import Row
from tokenloom.display.markup import table
from tokenloom.display.passage import tag_chip
from tokenloom.explorer.subject import Subject
from tokenloom.explorer.views.parts import bar, link, piece_chip

_COLUMNS = "count", "mean", "median", "sum"


def loss_table(subject: Subject, found: pa.Table, key: str, order: str) -> Markup:
    """Of an answer of `queries.loss_by`. Each token or label leads to its examples."""
    rows = found.to_pylist()
    top = max([1e-9, *(row[order] for row in rows)])
    lines = (
        [
            link("by-loss", {key: row[key]}, chip_of(subject, key, row[key])),
            *(row[name] for name in _COLUMNS),
            bar(row[order] / top),
        ]
        for row in rows
    )
    return table([key.title(), *map(str.title, _COLUMNS), ""], lines)


def chip_of(subject: Subject, key: str, value: str) -> Markup:
    return piece_chip(spelling(subject, value)) if key == "token" else tag_chip(value)


def loss_in_words(example: Row) -> str:
    if example["mean_loss"] is None:
        return "no loss"
    return f"loss {example['mean_loss']:.2f} a label, {example['loss']:,.2f} in all"


def spelling(subject: Subject, piece: str) -> str:
    """A vocabulary's piece as text, where that keeps it apart from the others."""
    if subject.found_store is None or piece.startswith("##"):
        return piece
    try:
        return subject.store.tokenizer.surface(piece).decode()
    except UnicodeDecodeError:
        return piece
