"""A run's metrics and errors, alone and beside another's."""

from __future__ import annotations

from contextlib import suppress
from functools import partial
from typing import Any

import streamlit as st

from tokenloom.display.markup import element, joined
from tokenloom.display.passage import tag_chip
from tokenloom.errors import DataError, UsageError
from tokenloom.explorer import queries
from tokenloom.explorer.pages.widgets import choice, paging, picker, show
from tokenloom.explorer.subject import Subject
from tokenloom.explorer.views import summaries
from tokenloom.explorer.views.parts import heading, tiles
from tokenloom.explorer.views.scored import scored_card, scored_cards, scored_rows
from tokenloom.scoring.run import MANIFEST, Run
from tokenloom.scoring.tagging import scheme_of

_KINDS = {
    "missed": "Entities of which the model tagged no word.",
    "spurious": "Predicted entities that touch no labelled one.",
    "boundary": "Entities that the model began or ended elsewhere.",
    "type": "Entities with the right words and the wrong type.",
}
_HEADLINES = {"tagging": ("f1", "F1"), "cloze": ("accuracy", "Accuracy")}


def metrics(subject: Subject) -> None:
    run = subject.run
    show(summaries.headline(run), summaries.by_file(run))
    if subject.task != "tagging":
        return
    show(
        heading("By type", "Strictly, only B- opens an entity. Leniently, a stray I- does too.", 3)
    )
    mode = choice("Entities", ["strict", "lenient"], label_visibility="collapsed")
    show(
        summaries.by_type(run, mode),
        heading("Confusion", "Counts of words. Click a cell for its examples.", 3),
    )
    if cell := picker(
        "confusion", lambda cell: summaries.confusion(run, cell or (), clickable=True)
    ):
        label, prediction = cell
        show(heading(f"{label} predicted as {prediction}", level=3))
        fetch = partial(queries.ranked, run, label=label, prediction=prediction)
        with paging(fetch, cell, noun="examples") as rows:
            numbers = rows["example"].to_pylist()
            show(
                *scored_cards(
                    subject, numbers, lambda row: [row["label"], row["prediction"]] == cell
                )
            )


def errors(subject: Subject) -> None:
    run, counts = subject.run, subject.run.metrics["errors"]
    show(heading("Errors", "Entities, read strictly, from the sentences of highest loss first."))
    kind = choice(
        "Kind", list(_KINDS), format_func=lambda kind: f"{kind.title()} · {counts[kind]:,}"
    )
    show(element("p", "tl-about", _KINDS[kind]))
    scheme = "iob2" if subject.found_store is None else scheme_of(subject.store)
    with paging(
        partial(queries.errors, run, kind, scheme=scheme), kind, noun="such errors"
    ) as rows:
        scored = scored_rows(subject, rows["example"].to_pylist())
        for error, (example, tokens) in zip(rows.to_pylist(), scored, strict=True):
            title = joined([error["text"], " ", tag_chip(error["type"])])
            show(scored_card(subject, example, tokens, partial(_within, error), title))


def _within(error: dict[str, Any], token: dict[str, Any]) -> bool:
    return bool(error["start"] <= token["word_id"] < error["stop"])


def compare(subject: Subject) -> None:
    show(
        heading("Compare", "What another run on the same store has fixed, and what it has broken.")
    )
    if not (paths := _others(subject)):
        raise UsageError(
            "No other run on this store lies beside this one. Make one, or name one:\n"
            f"tokenloom score {subject.run.manifest.store} --model M --out OTHER\n"
            f"tokenloom explore {subject.run.path} --compare OTHER"
        )
    path = st.selectbox("Other run", paths)
    other = Subject(path, subject.found_store, Run(path))
    counts = queries.count_changes(subject.run, other.run)
    key, name = _HEADLINES.get(subject.task, ("loss", "Loss"))
    unit = "Words" if subject.task == "tagging" else "Examples"
    figures = {f"{name} here": subject.run.metrics[key], f"{name} there": other.run.metrics[key]}
    show(tiles(figures | {f"{unit} {kind}": count for kind, count in counts.items()}))
    kind = choice("Show", list(counts))
    fetch = partial(queries.changes, subject.run, other.run, kind)
    with paging(fetch, path, kind, noun=f"examples with something {kind}") as rows:
        numbers = rows["example"].to_pylist()
        for here, there in zip(
            *(scored_rows(side, numbers) for side in (subject, other)), strict=True
        ):
            first = scored_card(subject, here[0], here[1], title="This run")
            second = scored_card(other, there[0], there[1], title="The other")
            show(element("div", "tl-pair", first, second))


def _others(subject: Subject) -> list[str]:
    found, own = [subject.compare] if subject.compare else [], subject.run.path.resolve()
    for path in sorted(file.parent for file in own.parent.glob(f"*/{MANIFEST}")):
        with suppress(DataError):
            if (
                path != own
                and Run(path).manifest.store_fingerprint == subject.run.manifest.store_fingerprint
            ):
                found.append(str(path))
    return found
