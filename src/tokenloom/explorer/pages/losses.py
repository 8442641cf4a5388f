"""A run's examples, tokens and labels, by their loss."""

from __future__ import annotations

import json
from functools import partial
from typing import Any

import streamlit as st
from markupsafe import Markup

from tokenloom.display.markup import element, table
from tokenloom.display.passage import tag_chip
from tokenloom.explorer import queries
from tokenloom.explorer.pages.widgets import choice, paging, picker, remembered, show
from tokenloom.explorer.queries.losses import MEASURES
from tokenloom.explorer.subject import Subject
from tokenloom.explorer.task_views import views_of
from tokenloom.explorer.views.parts import bar, heading
from tokenloom.explorer.views.scored import piece_chip, scored_cards, spelling

_COLUMNS = "count", "mean", "median", "sum"
_ROWS = 20


def by_loss(subject: Subject) -> None:
    views = views_of(subject.task)
    show(heading("Examples by loss", views.legend))
    with st.container(horizontal=True, vertical_alignment="bottom"):
        order = choice("Order", views.orders)
        seed = st.number_input("Seed", 0, 2**31, 0, width=160) if order == "random" else 0
    with paging(
        partial(queries.ranked, subject.run, order, seed=seed), order, seed, noun="examples"
    ) as rows:
        show(*scored_cards(subject, rows["example"].to_pylist()))


def by_token(subject: Subject) -> None:
    show(
        heading(
            "Loss by token and by label", "Where the loss comes from. Click one for its examples."
        )
    )
    with st.container(horizontal=True, gap="medium"):
        keys = views_of(subject.task).loss_keys
        key = choice("For each", keys) if len(keys) > 1 else keys[0]
        order = choice("Highest first", MEASURES)
    found = remembered(lambda: queries.loss_by(subject.run, key, order, limit=_ROWS), key, order)
    rows = found.to_pylist()

    def draw(picked: list[str] | None) -> Markup:
        top = max([1e-9, *(row[order] for row in rows)])
        lines = (
            [_name(subject, key, row, picked), *(row[n] for n in _COLUMNS), bar(row[order] / top)]
            for row in rows
        )
        return table([key.title(), *map(str.title, _COLUMNS), ""], lines)

    if picked := picker(f"loss-by-{key}", draw):
        wanted: dict[str, Any] = {key: picked[0]}
        with paging(
            partial(queries.ranked, subject.run, **wanted), wanted, noun="examples"
        ) as page:
            numbers = page["example"].to_pylist()
            show(*scored_cards(subject, numbers, lambda row: row[key] == picked[0]))


def _name(subject: Subject, key: str, row: dict[str, Any], picked: list[str] | None) -> Markup:
    chip = tag_chip(row[key]) if key == "label" else piece_chip(spelling(subject, row[key]))
    classes = "tl-picked" * (picked == [row[key]])
    return element("span", classes, chip, data_pick=json.dumps([row[key]]), tabindex=0)
