"""Which pages a subject has, and what is drawn around them."""

from __future__ import annotations

import re
from collections.abc import Iterator
from functools import partial
from importlib.resources import files

import streamlit as st

from tokenloom.core.errors import TokenloomError
from tokenloom.display.markup import element
from tokenloom.explorer.commands import path_of, score_command
from tokenloom.explorer.pages import (
    batches,
    cleaning,
    comparing,
    duplicates,
    examples,
    losses,
    model,
    overview,
    shell,
    tables,
)
from tokenloom.explorer.pages.widgets import explaining, show
from tokenloom.explorer.subject import Subject
from tokenloom.explorer.task_views import Page, views_of
from tokenloom.explorer.views.parts import note, style
from tokenloom.explorer.watching import Watched

_SECTIONS = "Run", "Model", "Data", "Mend"
_REACHED_BY_LINKS = Page("Data", "Example", "article", examples.example)


def _pages_of(subject: Subject) -> Iterator[Page]:
    views = views_of(subject.task)
    yield Page("Run", "Metrics", "monitoring", losses.metrics)
    yield Page("Run", "By loss", "sort", losses.by_loss)
    if views.loss_keys:
        yield Page("Run", "Tokens and labels", "token", losses.by_token)
    yield Page("Data", "Overview", "dashboard", overview.overview)
    yield from views.pages
    yield Page("Run", "Compare", "compare_arrows", comparing.compare)
    yield Page("Model", "Activations", "bolt", model.activations)
    if views.probe_inputs:
        yield Page("Model", "Probe", "science", model.probe)
    yield Page("Data", "Findings", "report", overview.findings)
    yield Page("Data", "Examples", "search", examples.examples)
    yield _REACHED_BY_LINKS
    yield Page("Data", "Batches", "view_week", batches.batches)
    yield Page("Data", "Duplicates", "content_copy", duplicates.duplicates)
    yield Page("Data", "Tables", "table", tables.tables)
    yield Page("Mend", "Clean up", "filter_alt", cleaning.clean_up)


def navigate(watched: Watched) -> None:
    logo = files(__package__).joinpath("logo.svg").read_text("utf-8")
    icon = re.sub("<text.*</text>", "", logo).replace("164", "28")
    st.set_page_config(page_icon=icon, layout="wide")
    st.logo(logo, icon_image=icon)
    show(style())
    try:
        subject = watched.subject()
    except TokenloomError as error:
        show(note(f"Waiting for it to be written. The page will reload by itself.\n{error}"))
        _reload_on_change(watched)
        return
    _reload_on_change(watched)
    st.set_page_config(f"{subject.name} · tokenloom")
    sections: dict[str, list[st.Page]] = {
        name: [] for name in _SECTIONS[0 if subject.found_run else 2 :]
    }
    places = {}
    for page in (each for each in _pages_of(subject) if each.section in sections):
        place = page.title.lower().replace(" ", "-")
        places[place] = st.Page(
            partial(page.draw, subject),
            title=page.title,
            icon=f":material/{page.icon}:",
            url_path=place,
            visibility="hidden" if page is _REACHED_BY_LINKS else "visible",
        )
        sections[page.section].append(places[place])
    chosen = st.navigation(sections, expanded=True)
    shell.keep_state(chosen.url_path)
    with explaining():
        shell.follow_clicks(subject, places)
    _introduce(subject)
    with explaining():
        chosen.run()


def _introduce(subject: Subject) -> None:
    kind = "run" if subject.found_run else "view" if subject.store.view_path else "store"
    about = element("div", "tl-side", f"A {kind} of {subject.task}")
    with st.sidebar:
        show(element("div", "tl-brand", element("b", "", subject.name), about))
    if subject.found_run and subject.found_store is not None and not subject.is_aligned:
        cause = "The store has other examples than were scored, as after a rebuild. To score these:"
        show(note(f"{cause}\n{score_command(subject.run, path_of(subject.store), subject.model)}"))


def _reload_on_change(watched: Watched) -> None:
    seen = watched.stamp()

    @st.fragment(run_every=watched.seconds_between_looks)
    def look() -> None:
        if watched.stamp() != seen:
            st.rerun(scope="app")

    with st.container(key="watching"):
        look()
