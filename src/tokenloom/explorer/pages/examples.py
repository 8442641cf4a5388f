"""A store's examples: searched, and one at a time."""

from __future__ import annotations

import json
from functools import partial

import streamlit as st
from markupsafe import Markup

from tokenloom.core.errors import UsageError
from tokenloom.display.cards import card
from tokenloom.display.markup import element
from tokenloom.explorer import queries
from tokenloom.explorer.pages import shell, url
from tokenloom.explorer.pages.filtering import chosen_by, filters_button
from tokenloom.explorer.pages.widgets import paging, row, show
from tokenloom.explorer.queries.examples import ORDERS, example_at, examples_of_record
from tokenloom.explorer.queries.losses import scored_rows
from tokenloom.explorer.queries.searching import Search
from tokenloom.explorer.subject import Subject
from tokenloom.explorer.views import legends
from tokenloom.explorer.views.cards import Cards, side_by_side
from tokenloom.explorer.views.parts import code, heading, link
from tokenloom.explorer.views.showing import WHOLE, Showing, stored_passage

_GO_TO = "A number, or FILE:LINE"


def examples(subject: Subject) -> None:
    store, cards = subject.store, Cards(subject)
    show(heading("Examples"))
    with row():
        text = url.text("Search", "search", placeholder="Any text")
        label = None
        if store.label_names:
            label = url.select("Label", "label", store.label_names, placeholder="Any", width=150)
        order = url.select(
            "Order", "order", [*ORDERS], "input", format_func=str.capitalize, width=160
        )
        filters = filters_button(subject)
        if place := st.text_input("Go to", placeholder=_GO_TO, width=200):
            shell.go("example", {"n": place})
    among, search = chosen_by(subject, filters), Search(store, text) if text else None
    show(cards.legend(scored=False, marked=text and "match"))
    fetch = partial(queries.search, store, text, label=label, among=among, order=order)
    with paging(fetch, "matching examples") as rows:
        for numbers in dict.fromkeys(map(store.beside, rows["example"].to_pylist())):
            hits = (
                Showing(positions=search.positions_in(store[n]) if search else ()) for n in numbers
            )
            show(side_by_side(*map(cards.of_store, numbers, hits)))


def example(subject: Subject) -> None:
    if url.get("of") == "run" and subject.found_run:
        number = _in_store(subject)
        if number is None or url.get("show") is None:
            show(heading("Example"), *Cards(subject).of_run([_run_number(subject)], WHOLE))
            return
        shell.go("example", {"n": number, "show": url.get("show")})
    store, cards = subject.store, Cards(subject)
    show(heading("Example"))
    with row():
        place = url.text("Go to", "n", placeholder=_GO_TO, width=260)
        shown = url.choice(
            "Show", ["loss"] * subject.is_aligned + ["labels", "tokens", "source record"]
        )
    number = example_at(store, place or "0")
    show(_neighbours(subject, number))
    if shown == "loss":
        show(cards.legend(scored=True), side_by_side(*cards.of_run(store.beside(number), WHOLE)))
    elif shown == "labels":
        both = (cards.of_store(each, WHOLE) for each in store.beside(number))
        show(cards.legend(scored=False), side_by_side(*both))
    elif shown == "tokens":
        ids = code(" ".join(map(str, store.ids_of(number).tolist())))
        body = stored_passage(store, store[number], WHOLE)
        show(legends.legend(legends.keys_of(store)), card("Tokens, and their ids", (), body, ids))
    else:
        _source(subject, number)


def _run_number(subject: Subject) -> int:
    stated, count = url.get("n") or "", subject.run.metrics["examples"]
    if not (stated.isdecimal() and int(stated) < count):
        raise UsageError(f"The run has no example {stated}. It has {count:,}.")
    return int(stated)


def _in_store(subject: Subject) -> int | None:
    return subject.number_of(*scored_rows(subject.run, [_run_number(subject)])[0])


def _neighbours(subject: Subject, number: int) -> Markup:
    def to(other: int, text: str) -> object:
        own = {"n": other, "show": url.get("show")}
        return link("example", own, text) + "   " if 0 <= other < len(subject.store) else None

    ways = [to(number - 1, "Previous"), to(number + 1, "Next")]
    if len(record := examples_of_record(subject.store, number)) > 1:
        ways.append(f"Its record gave examples {record[0]:,} to {record[-1]:,}.")
    return element("div", "tl-side", *ways)


def _source(subject: Subject, number: int) -> None:
    place = "{file}:{line}".format(**subject.store[number])
    if (found := queries.source_record(subject.store, number)) is None:
        raise UsageError(f"{place} is gone, or has changed since the store was built.")
    show(card(place, (), code(json.dumps(found, indent=2, ensure_ascii=False, default=str))))
