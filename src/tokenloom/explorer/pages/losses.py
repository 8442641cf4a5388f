"""A run's metrics, and its examples, tokens and labels by their loss."""

from __future__ import annotations

from functools import partial
from typing import Any

from tokenloom.core.rows import Row
from tokenloom.display.markup import element
from tokenloom.explorer import queries
from tokenloom.explorer.pages import url
from tokenloom.explorer.pages.filtering import chosen_by, filters_button
from tokenloom.explorer.pages.widgets import paging, remembered, row, show
from tokenloom.explorer.queries.losses import MEASURES
from tokenloom.explorer.subject import Subject
from tokenloom.explorer.task_views import views_of
from tokenloom.explorer.views.cards import Cards
from tokenloom.explorer.views.losses import chip_of, loss_table
from tokenloom.explorer.views.metrics import metrics_parts
from tokenloom.explorer.views.parts import heading, link
from tokenloom.explorer.views.showing import Showing

_ROWS = 20
_WORDS = {"token": "the token ", "label": "the label ", "prediction": "predicted as "}


def metrics(subject: Subject) -> None:
    for part in metrics_parts(subject.run, partial(url.choice, label_visibility="collapsed")):
        show(part)


def by_loss(subject: Subject) -> None:
    views, cards = views_of(subject.task), Cards(subject)
    show(heading("Examples by loss", views.legend))
    with row():
        order = url.choice("Order", views.orders)
        seed = url.number("Seed", "seed", 0, 0, 2**31, width=160) if order == "random" else 0
        filters = filters_button(subject) if subject.is_aligned else None
    among = chosen_by(subject, filters) if filters else None
    keys = list(views.loss_keys)
    if "confusion" in subject.run.metrics:
        keys += "label", "prediction"
    wanted: dict[str, Any] = {k: url.get(k) for k in _WORDS if k in keys and url.get(k) is not None}
    wrong = "label" in wanted and bool(url.get("wrong"))
    if wanted:
        said = (_WORDS[key] + chip_of(subject, key, value) + " " for key, value in wanted.items())
        clear = link("by-loss", {}, "Clear")
        show(element("div", "tl-side", "With ", *said, "predicted wrongly " * wrong, "  ", clear))

    def is_wanted(token: Row) -> bool:
        return bool(wanted) and all(token.get(key) == value for key, value in wanted.items())

    show(cards.legend(scored=True, marked="asked for" if wanted and views.loss_keys else None))
    fetch = partial(
        queries.ranked, subject.run, order, seed=seed, among=among, wrong=wrong, **wanted
    )
    with paging(fetch, "examples") as rows:
        show(*cards.of_run(rows["example"].to_pylist(), Showing(picks=is_wanted)))


def by_token(subject: Subject) -> None:
    about = "Where the loss comes from. Click one for its examples."
    show(heading("Loss by token and by label", about))
    with row():
        keys = views_of(subject.task).loss_keys
        key = url.choice("For each", keys) if len(keys) > 1 else keys[0]
        order = url.choice("Highest first", MEASURES)
    ask = partial(queries.loss_by, subject.run, key, order, limit=_ROWS)
    show(loss_table(subject, remembered(subject, ask, "loss by", key, order), key, order))
