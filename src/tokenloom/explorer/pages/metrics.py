"""A run's metrics, alone and beside another's."""

from __future__ import annotations

from contextlib import suppress
from functools import partial

import streamlit as st

from tokenloom.core.errors import DataError, UsageError
from tokenloom.display.markup import element
from tokenloom.explorer import queries
from tokenloom.explorer.pages.widgets import choice, paging, picker, show
from tokenloom.explorer.subject import Subject
from tokenloom.explorer.task_views import views_of
from tokenloom.explorer.views import summaries
from tokenloom.explorer.views.parts import heading, tiles
from tokenloom.explorer.views.scored import scored_card, scored_cards, scored_rows
from tokenloom.scoring.run import MANIFEST, Run


def metrics(subject: Subject) -> None:
    run, views = subject.run, views_of(subject.task)
    show(summaries.headline(run))
    for part in views.details(run, partial(choice, label_visibility="collapsed")):
        show(part)
    if "confusion" not in run.metrics:
        return
    show(heading("Confusion", f"Counts of {views.unit}. Click a cell for its examples.", 3))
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
    views = views_of(subject.task)
    (key, name), unit = views.main_metric, views.unit.title()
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
