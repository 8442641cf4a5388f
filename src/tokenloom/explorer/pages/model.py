"""The pages that run the model. It is loaded when one first needs it."""

from __future__ import annotations

import threading

import streamlit as st

from tokenloom.display.cards import card
from tokenloom.display.markup import element
from tokenloom.display.passage import visible
from tokenloom.display.tokens import Token, tokens_of
from tokenloom.explorer import probing
from tokenloom.explorer.pages.widgets import remembered, show
from tokenloom.explorer.subject import Subject
from tokenloom.explorer.task_views import views_of
from tokenloom.explorer.views.parts import heading
from tokenloom.explorer.views.scored import scored_card, scored_rows
from tokenloom.scoring.model import Model

_MOST_TOKENS = 256
# Hooks on a shared model would catch another browser tab's pass.
_one_at_a_time = threading.Lock()


@st.cache_resource(show_spinner="Loading the model…")
def _model(_subject: Subject) -> Model:
    return probing.load_model(_subject)


def probe(subject: Subject) -> None:
    show(heading("Probe", "Type something, and see what the model makes of it."))
    views = views_of(subject.task)
    with st.form("probe", border=False):
        typed = [
            (st.text_input if size == "line" else st.text_area)(label) or ""
            for label, size in views.probe_inputs
        ]
        st.form_submit_button("Predict", type="primary")
    if not typed[0] or (record := views.probe_record(subject.store, *typed)) is None:
        return
    model = _model(subject)
    with _one_at_a_time, probing.probed(subject, model, record) as made:
        for example, rows in scored_rows(made, range(len(made.store))):
            own = views.prediction(made, example, rows)
            show(own or scored_card(made, example | {"file": "typed"}, rows, title="Prediction"))


def activations(subject: Subject) -> None:
    about = (
        "The feed-forward neurons of all layers, factored by NMF into groups that fire together."
    )
    show(heading("Activations", about))
    store = subject.store
    left, right = st.columns(2, gap="medium")
    number = left.number_input("Example", 0, len(store) - 1, 0)
    count = right.slider("Factors", 2, 12, 6)
    model, example = _model(subject), store[number]
    ids = example["input_ids"][: min(_MOST_TOKENS, model.limit or _MOST_TOKENS)]
    with _one_at_a_time:
        fired = remembered(lambda: probing.activations(model, ids), "activations", number)
    tokens = tokens_of(store, example, len(ids), 0)
    weights = probing.factors(fired, count)
    hues = [round(240 + 360 * factor / len(weights)) for factor in range(len(weights))]
    strongest = weights.argmax(axis=0)
    together = (
        _shaded(token, hues[strongest[n]], weights[:, n].max()) for n, token in enumerate(tokens)
    )
    facts = f"{fired.shape[1]:,} neurons", f"{len(ids):,} of {len(example['input_ids']):,} tokens"
    show(card("Each token's strongest factor", facts, element("div", "tl-passage", *together)))
    for factor, (hue, own) in enumerate(zip(hues, weights, strict=True), 1):
        shaded = map(_shaded, tokens, [hue] * len(tokens), own)
        show(card(f"Factor {factor}", (), element("div", "tl-passage", *shaded)))


def _shaded(token: Token, hue: int, weight: float) -> object:
    shade = f"--hue:{hue};--heat:{weight:.2f}"
    return element(
        "span", "tl-token tl-heat", visible(token.text), style=shade, title=f"{weight:.2f}"
    )
