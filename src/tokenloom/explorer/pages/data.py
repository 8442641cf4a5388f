"""The pages about a store."""

from __future__ import annotations

import json
import warnings
from functools import partial
from typing import Any

import numpy as np
import streamlit as st

from tokenloom.core.errors import TokenloomError, TokenloomWarning
from tokenloom.display.cards import batch_cards, example_card
from tokenloom.display.markup import element
from tokenloom.explorer import queries
from tokenloom.explorer.pages.widgets import choice, paging, remembered, show
from tokenloom.explorer.queries.examples import ORDERS
from tokenloom.explorer.subject import Subject
from tokenloom.explorer.task_views import views_of
from tokenloom.explorer.views import summaries
from tokenloom.explorer.views.parts import heading, note, tiles
from tokenloom.loader.loader import Loader
from tokenloom.store.store import Store
from tokenloom.training.objectives import default_for
from tokenloom.training.paths import paths_of

_MOST_WHEN_OPENED = 50_000
_MOST_IN_A_PAIR = 400


def overview(subject: Subject) -> None:
    show(remembered(lambda: summaries.overview(subject.store), "overview"))


def examples(subject: Subject) -> None:
    store = subject.store
    legend = (
        "Words are coloured by their label." if store.label_names else "Green tokens carry loss."
    )
    classes_apart = store.label_names and store.schema.labels_stand_apart
    show(heading("Examples", None if classes_apart else legend))
    wide, *narrow = st.columns([3, 2, 2, *[2] * bool(store.label_names)])
    text = wide.text_input("Search", placeholder="Any text")
    files = store.manifest.sources
    filters: dict[str, Any] = {
        "file": narrow[0].selectbox("File", files, None, placeholder="Any file"),
        "order": narrow[1].selectbox("Order", list(ORDERS), format_func=str.capitalize),
    }
    if store.label_names:
        filters["label"] = narrow[2].selectbox("Label", store.label_names, None, placeholder="Any")
    if (longest := int(store.lengths.max(initial=0))) > 1:
        filters["lengths"] = st.slider("Tokens", 0, longest, (0, longest))
    fetch = partial(queries.search, store, text, **filters)
    with paging(fetch, text, filters, noun="matching examples") as rows:
        for numbers in dict.fromkeys(map(store.beside, rows["example"].to_pylist())):
            _examples(store, numbers)


def _examples(store: Store, numbers: range) -> None:
    number = numbers[0]
    example, key = store[number], f"source-{number}"
    with st.container(border=True, key=f"bare-{number}"):
        most = {"most": _MOST_WHEN_OPENED} if st.session_state.get(key) else {}
        cards = [example_card(store, store[each], each, **most) for each in numbers]
        show(element("div", "tl-pair", *cards) if cards[1:] else cards[0])
        try:
            views = views_of(store.task)
            show(views.picture(example))
            views.show_media(example)
        except TokenloomError as error:
            show(note(str(error)))
        if st.toggle("Whole example and source record", key=key):
            if (row := queries.source_record(store, number)) is None:
                show(note("The source file has changed or moved since the store was built."))
            else:
                show(
                    element(
                        "div", "tl-code", json.dumps(row, indent=2, ensure_ascii=False, default=str)
                    )
                )


def batches(subject: Subject) -> None:
    store = subject.store
    show(
        heading("Batches", "The rows that a loader with these arguments serves in its first epoch.")
    )
    kinds = [store.manifest.batching, "pad"]
    if (objective := default_for(store)).packs:
        kinds += ["pack"] if store.schema.tells_equal_ids_apart else ["pack", "tree"]
    cells = st.columns(5)
    options: dict[str, Any] = {
        "seq_len": cells[0].number_input("seq_len", 2, 2**20, 1024, 256),
        "batch_size": cells[1].number_input("batch_size", 1, 256, 4),
        "seed": cells[2].number_input("seed", 0, 2**31, 0),
        "batching": cells[3].selectbox("batching", list(dict.fromkeys(kinds))),
    }
    fixed: dict[str, Any] = {"overflow": "fit", "rank": 0, "world_size": 1, "prefetch": 0}
    with warnings.catch_warnings(action="ignore", category=TokenloomWarning):
        loader = Loader(store, **options, **fixed, objective=objective)
    skipped = cells[4].number_input("Batch", 0, len(loader) - 1, 0)
    batch, (cuts,) = loader.batch_at(skipped), loader.cuts
    room = (
        loader.batch_size * options["seq_len"]
        if loader.rule.shares_rows
        else batch["input_ids"].size
    )
    filled = len(np.unique(paths_of(batch).values)) / room
    figures = {"Batches in an epoch": len(loader), "This batch's fill": f"{filled:.1%}"}
    show(
        tiles(figures | {"Labels lost to overflow": f"{cuts.share_lost:.1%}"}),
        element("p", "tl-about", f"To fit: {cuts}.") if cuts else None,
        batch_cards(batch, [store]),
    )


def duplicates(subject: Subject) -> None:
    show(heading("Duplicates", "Repeats overweight an example, and leak it across a split."))
    (_exact if choice("Kind", ["exact", "near"]) == "exact" else _near)(subject.store)


def _exact(store: Store) -> None:
    with paging(
        partial(queries.exact_duplicates, store), "exact", noun="records that repeat"
    ) as rows:
        for row in rows.to_pylist():
            first, *others = row["examples"]
            places = ", ".join("{file}:{line}".format(**store[number]) for number in others)
            more = " and more" * (row["copies"] > len(row["examples"]))
            show(
                heading(f"{row['copies']:,} copies", f"Also at {places}{more}.", 3),
                example_card(store, store[first], first, _MOST_IN_A_PAIR),
            )


def _near(store: Store) -> None:
    least = st.slider("Least share of three-word runs in common", 0.5, 1.0, 0.8, 0.05)
    pairs, _ = remembered(lambda: queries.near_duplicates(store, least), "near", least)
    for field in store.schema.at("span"):
        show(note(f"Only the tokens are compared, and not the {field.name}."))
    with paging(pairs, "near", least, noun="near pairs") as rows:
        for row in rows.to_pylist():
            both = (
                example_card(store, store[n], n, _MOST_IN_A_PAIR)
                for n in (row["first"], row["second"])
            )
            show(
                heading(f"{row['similarity']:.0%} alike", level=3), element("div", "tl-pair", *both)
            )
