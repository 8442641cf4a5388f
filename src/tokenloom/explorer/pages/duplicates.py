"""A store's duplicates, exact and near."""

from __future__ import annotations

from functools import partial

from tokenloom.display.markup import element
from tokenloom.explorer import queries
from tokenloom.explorer.pages import url
from tokenloom.explorer.pages.widgets import paging, remembered, row, show
from tokenloom.explorer.queries.duplicates import surplus
from tokenloom.explorer.subject import Subject
from tokenloom.explorer.views.cards import Cards
from tokenloom.explorer.views.duplicates import near_cards, repeated_cards, surplus_tiles
from tokenloom.explorer.views.parts import heading, link, with_warnings

_THRESHOLDS = [f"{share / 100:g}" for share in range(50, 101, 5)]


def threshold_box() -> float:
    return float(url.select("Threshold", "threshold", _THRESHOLDS, "0.8", width=110))


def kinds_of_duplicate(subject: Subject) -> list[str]:
    return ["exact", "near"] if subject.store.spec.words_in else ["exact"]


def duplicates(subject: Subject) -> None:
    store, cards = subject.store, Cards(subject)
    show(heading("Duplicates", "Repeats overweight an example, and leak it across a split."))
    with row():
        kind = url.choice("Kind", kinds_of_duplicate(subject))
        least = threshold_box() if kind == "near" else None
    removal = link("clean-up", {"duplicates": kind, "threshold": least}, "Remove the surplus")
    exact = remembered(subject, lambda: surplus(store), "surplus")
    if least is None:
        show(surplus_tiles(store, exact), element("div", "tl-side", removal))
        show(cards.legend(scored=False))
        with paging(partial(queries.exact_duplicates, store), "records that repeat") as rows:
            show(*repeated_cards(cards, rows))
        return
    find = partial(with_warnings, lambda: queries.near_duplicates(store, least)[0])
    pairs, notes = remembered(subject, find, "near", least)
    show(*notes, surplus_tiles(store, exact, len(pairs)), element("div", "tl-side", removal))
    show(cards.legend(scored=False, marked="not in the other"))
    with paging(pairs, "near pairs") as rows:
        show(*near_cards(cards, rows))
