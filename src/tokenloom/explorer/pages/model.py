"""The pages that run the model. It is loaded when one first needs it."""

from __future__ import annotations

import threading

import streamlit as st

from tokenloom.core.errors import UsageError
from tokenloom.display.cards import card
from tokenloom.display.markup import element
from tokenloom.display.passage import visible
from tokenloom.display.tokens import Token, tokens_of
from tokenloom.explorer import probing
from tokenloom.explorer.pages import url
from tokenloom.explorer.pages.widgets import remembered, row, show
from tokenloom.explorer.queries.examples import example_at
from tokenloom.explorer.queries.losses import scored_rows
from tokenloom.explorer.queries.sources import source_of
from tokenloom.explorer.subject import Subject
from tokenloom.explorer.task_views import views_of
from tokenloom.explorer.views.cards import Cards, side_by_side
from tokenloom.explorer.views.parts import heading, link
from tokenloom.explorer.views.showing import WHOLE
from tokenloom.scoring.model import Model

_MOST_TOKENS = 256
# Hooks on a shared model would catch another browser tab's pass.
_one_at_a_time = threading.Lock()


@st.cache_resource(max_entries=1, show_spinner="Loading the model…", hash_funcs={Subject: id})
def _loaded(subject: Subject) -> tuple[Subject, Model]:
    return subject, probing.load_model(subject)


def probe(subject: Subject) -> None:
    show(heading("Probe", "Type something, and see what the model makes of it."))
    views, typed = views_of(subject.task), _typed(subject)
    with st.form("probe", border=False):
        boxes = zip(st.columns(len(typed)), views.probe_inputs, typed, strict=True)
        entered = [
            (place.text_input if size == "line" else place.text_area)(label, text)
            for place, (label, size), text in boxes
        ]
        if st.form_submit_button("Predict", type="primary"):
            url.put({"n": None, "typed": entered})
            st.rerun()
    if not typed[0] or (record := views.probe_record(subject.store, *typed)) is None:
        return
    model = _loaded(subject)[1]
    with _one_at_a_time, probing.probed(subject, model, record) as made:
        cards = Cards(made, has_controls=False)
        scored = scored_rows(made.run, range(len(made.store)))
        if own := [part for each in scored if (part := views.prediction(made, *each))]:
            show(*own)
        else:
            both = (cards.scored(e | {"file": "typed"}, rows, WHOLE) for e, rows in scored)
            show(cards.legend(scored=True), side_by_side(*both))


def _typed(subject: Subject) -> list[str]:
    """A text for each box: from the URL, or from the example that it names."""
    views, store, texts = views_of(subject.task), subject.store, url.state().get("typed", [])
    if place := url.get("n"):
        found = source_of(store, number := example_at(store, place))
        if not (texts := list(views.probe_texts(store, store[number], found and found[1]))):
            url.put({"n": None})
            raise UsageError(f"The source of example {number:,} is gone, or has changed.")
    return [*texts, *[""] * len(views.probe_inputs)][: len(views.probe_inputs)]


def activations(subject: Subject) -> None:
    about = (
        "The feed-forward neurons of all layers, factored by NMF into groups that fire together. "
        "Each has a hue, which is deeper where it fires more."
    )
    show(heading("Activations", about))
    store = subject.store
    with row():
        place = url.text("Example", "n", placeholder="A number, or FILE:LINE", width=260)
        count = url.number("Factors", "factors", 6, 2, 12, width=160)
    number = example_at(store, place or "0")
    model, example = _loaded(subject)[1], store[number]
    ids = example["input_ids"][: min(_MOST_TOKENS, model.limit or _MOST_TOKENS)]
    with _one_at_a_time:
        fired = remembered(subject, lambda: probing.activations(model, ids), "activations", number)
    tokens = tokens_of(store, example, len(ids), 0)
    weights = probing.factors(fired, count)
    hues = [round(240 + 360 * factor / len(weights)) for factor in range(len(weights))]
    strongest = weights.argmax(axis=0)
    together = (
        _shaded(token, hues[strongest[n]], weights[:, n].max()) for n, token in enumerate(tokens)
    )
    facts = (
        link("example", {"n": number}, f"Example {number:,}"),
        f"{fired.shape[1]:,} neurons",
        f"{len(ids):,} of {len(example['input_ids']):,} tokens",
    )
    show(card("Each token's strongest factor", facts, element("div", "tl-passage", *together)))
    for factor, (hue, own) in enumerate(zip(hues, weights, strict=True), 1):
        shaded = map(_shaded, tokens, [hue] * len(tokens), own)
        show(card(f"Factor {factor}", (), element("div", "tl-passage", *shaded)))


def _shaded(token: Token, hue: int, weight: float) -> object:
    shade = f"--hue:{hue};--heat:{weight:.2f}"
    return element(
        "span", "tl-token tl-heat", visible(token.text), style=shade, title=f"{weight:.2f}"
    )
