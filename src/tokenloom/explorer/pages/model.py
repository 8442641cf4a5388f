"""The pages that run the model. It is loaded when one first needs it."""

from __future__ import annotations

import threading
from dataclasses import replace
from typing import Any

import streamlit as st

from tokenloom.display.cards import card
from tokenloom.display.markup import element, table
from tokenloom.display.passage import passage, tag_chip, visible
from tokenloom.display.tokens import Token, tokens_of
from tokenloom.explorer import probing
from tokenloom.explorer.pages.widgets import remembered, show
from tokenloom.explorer.subject import Subject
from tokenloom.explorer.views.parts import heading
from tokenloom.explorer.views.scored import Row, scored_card, scored_rows, scored_tokens
from tokenloom.scoring.model import Model
from tokenloom.tags import OUTSIDE

_MOST_TOKENS = 256
# Hooks on a shared model would catch another browser tab's pass.
_one_at_a_time = threading.Lock()


@st.cache_resource(show_spinner="Loading the model…")
def _model(_subject: Subject) -> Model:
    return probing.load_model(_subject)


def probe(subject: Subject) -> None:
    show(heading("Probe", "Type something, and see what the model makes of it."))
    with st.form("probe", border=False):
        record = _record(subject)
        st.form_submit_button("Predict", type="primary")
    if record is None:
        return
    model = _model(subject)
    with _one_at_a_time, probing.probed(subject, model, record) as made:
        for example, rows in scored_rows(made, range(len(made.store))):
            if subject.task == "tagging":
                _predicted_tags(made, example, rows)
            else:
                show(scored_card(made, example | {"file": "typed"}, rows, title="Prediction"))


def _record(subject: Subject) -> dict[str, Any] | None:
    if subject.task == "tagging":
        words = probing.words_of(st.text_input("Sentence"))
        tags = (subject.store.label_names or [])[:1] * len(words)
        return {"tokens": words, "tags": tags} if words else None
    if subject.task == "cloze":
        text = st.text_input("Sentence, with _ for the gap")
        options = [
            line.strip()
            for line in st.text_area("Options, one a line, the right one first").split("\n")
            if line.strip()
        ]
        return (
            {"question": text, "options": options, "answer": options[0]}
            if text and options
            else None
        )
    if subject.task in ("chat", "pairs"):
        asked, reply = st.text_area("User"), st.text_area("Reply")
        return {"prompt": asked, "completion": reply} if asked else None
    text = st.text_area("Text")
    return {"smiles" if subject.task == "molecules" else "text": text} if text else None


def _predicted_tags(made: Subject, example: Row, rows: list[Row]) -> None:
    words = {row["position"]: row for row in rows if row["label"] is not None}
    tokens = [
        replace(
            token, loss=None, prediction=None, tag=words.get(token.position, {}).get("prediction")
        )
        for token in scored_tokens(made, example, rows)
    ]
    tagged = [word for word in words.values() if word["prediction"] != OUTSIDE]
    lines = ([word["word"], tag_chip(word["prediction"]), word["confidence"]] for word in tagged)
    show(
        card("Prediction", (), passage(tokens)),
        table(["Word", "Tag", "Confidence"], lines) if tagged else None,
    )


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
