"""Which pages a subject has."""

from __future__ import annotations

import re
from collections.abc import Iterator
from functools import partial
from importlib.resources import files

import streamlit as st

from tokenloom.core.errors import TokenloomError
from tokenloom.core.spec import Part
from tokenloom.display.markup import element
from tokenloom.explorer.pages import data, losses, metrics, model, tables
from tokenloom.explorer.pages.widgets import show
from tokenloom.explorer.subject import Subject
from tokenloom.explorer.task_views import Page, TaskViews, views_of
from tokenloom.explorer.views.parts import note, style

_OF_A_STORE = (
    Page("Data", "Overview", "dashboard", data.overview),
    Page("Data", "Examples", "search", data.examples),
    Page("Data", "Batches", "view_week", data.batches),
    Page("Data", "Duplicates", "content_copy", data.duplicates),
    Page("Data", "Tables", "table", tables.tables),
)


def _of_a_run(views: TaskViews) -> Iterator[Page]:
    yield Page("Run", "Metrics", "monitoring", metrics.metrics)
    yield Page("Run", "By loss", "sort", losses.by_loss)
    if views.loss_keys:
        yield Page("Run", "Tokens and labels", "token", losses.by_token)
    yield from views.pages
    yield Page("Run", "Compare", "compare_arrows", metrics.compare)
    yield Page("Model", "Activations", "bolt", model.activations)
    if views.probe_inputs:
        yield Page("Model", "Probe", "science", model.probe)


def navigate(subject: Subject) -> None:
    logo = files(__package__).joinpath("logo.svg").read_text("utf-8")
    icon = re.sub("<text.*</text>", "", logo).replace("164", "28")
    st.set_page_config(f"{subject.name} · tokenloom", icon, "wide")
    st.logo(logo, icon_image=icon)
    show(style())
    listed = _of_a_run(views_of(subject.task)) if subject.found_run else ()
    sections: dict[str, list[st.Page]] = {}
    for section, title, symbol, page in [*listed, *_OF_A_STORE]:
        sections.setdefault(section, []).append(
            st.Page(
                partial(_guarded, page, subject),
                title=title,
                icon=f":material/{symbol}:",
                url_path=title.lower().replace(" ", "-"),
            )
        )
    chosen = st.navigation(sections, expanded=True)
    with st.sidebar:
        kind = f"A {'run' if subject.found_run else 'store'} of {subject.task}"
        show(
            element(
                "div", "tl-brand", element("b", "", subject.name), element("div", "tl-side", kind)
            )
        )
    chosen.run()


def _guarded(page: Part, subject: Subject) -> None:
    try:
        page(subject)
    except (TokenloomError, OSError) as error:
        show(note(str(error)))
