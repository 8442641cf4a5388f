"""Likely label errors, and accepting corrections to them."""

from __future__ import annotations

import shlex
from functools import partial
from typing import Any

import streamlit as st

from tokenloom.core.errors import plural
from tokenloom.display.markup import element, joined
from tokenloom.display.passage import tag_chip
from tokenloom.explorer import queries
from tokenloom.explorer.pages.widgets import paging, remembered, show
from tokenloom.explorer.subject import Subject
from tokenloom.explorer.views.parts import heading, note
from tokenloom.explorer.views.scored import scored_card, scored_rows
from tokenloom.tasks.tagging.corrections import Correction
from tokenloom.tasks.tagging.explorer.ledger import Ledger
from tokenloom.tasks.tagging.explorer.suspects import data_labels

_MOST, _LEAST_SCORE = 2000, 1


def suspects(subject: Subject) -> None:
    about = "Words whose label is likely wrong. Accepting a correction never changes the input."
    show(heading("Suspects", about))
    ledger = Ledger(subject.run, subject.found_store)
    accepted = ledger.read()
    if accepted:
        flags = f"--corrections {shlex.quote(str(ledger.path))} --to conll --out corrected.conll"
        so_far = f"{plural(len(accepted), 'correction')} so far. To write the corrected data:"
        show(note(f"{so_far}\ntokenloom convert {flags}"))
    ranked = remembered(lambda: queries.suspects(subject.run, limit=_MOST), "suspects")
    ranked = ranked.filter(ranked["score"].to_numpy() > _LEAST_SCORE)
    with paging(ranked, "suspects", noun="likeliest suspects") as rows:
        scored = scored_rows(subject, rows["example"].to_pylist())
        for word, (example, tokens) in zip(rows.to_pylist(), scored, strict=True):
            key = f"{word['example']}-{word['word_id']}"
            with st.container(border=True, key=f"bare-{key}"):
                title = joined([word["word"], " ", tag_chip(word["label"])])
                card = scored_card(subject, example, tokens, partial(_is_part, word), title)
                text, controls = st.columns([4, 1], vertical_alignment="center")
                with text:
                    show(card, element("div", "tl-side", _reasons(word)))
                with controls:
                    earlier = accepted.get((word["file"], word["line"], word["word_id"]))
                    _controls(ledger, word, earlier, key)


def _is_part(word: dict[str, Any], token: dict[str, Any]) -> bool:
    return bool(token["word_id"] == word["word_id"])


def _controls(ledger: Ledger, word: dict[str, Any], earlier: Correction | None, key: str) -> None:
    def record(tag: str) -> None:
        place = word["file"], word["line"], word["word_id"]
        ledger.record(Correction(*place, word["word"], word["label"], tag))
        st.rerun()

    if earlier:
        show(joined(["Corrected to ", tag_chip(earlier.new)]))
        if st.button("Undo", key=f"undo-{key}", width="stretch"):
            record(word["label"])
        return
    tags = list(dict.fromkeys([*data_labels(ledger.run), word["suggestion"]]))
    tag = st.selectbox("Correct to", tags, tags.index(word["suggestion"]), key=f"tag-{key}")
    if st.button(
        "Accept",
        key=f"accept-{key}",
        type="primary",
        width="stretch",
        disabled=tag == word["label"],
    ):
        record(tag)


def _reasons(word: dict[str, Any]) -> str:
    reasons = []
    if word["prediction"] != word["label"]:
        reasons.append(f"The model says {word['prediction']}, {word['confidence']:.1%} sure.")
    if word["otherwise"]:
        uses = plural(word["same"] + word["otherwise"], "other use")
        reasons.append(f"It is labelled otherwise in {word['otherwise']:,} of {uses}.")
    if word["ill_formed"]:
        reasons.append("Its tag and its neighbour's cannot stand together.")
    return " ".join(reasons)
