"""Which pages a subject has."""

from __future__ import annotations

import re
from collections.abc import Callable
from functools import partial
from importlib.resources import files

import streamlit as st

from tokenloom.display.markup import element
from tokenloom.errors import TokenloomError
from tokenloom.explorer.pages import data, embeddings, losses, metrics, model, suspects, tables
from tokenloom.explorer.pages.widgets import show
from tokenloom.explorer.subject import Subject
from tokenloom.explorer.views.parts import note, style

Page = Callable[[Subject], None]

_TAGGING, _LOSS, _ANY = {"tagging"}.__contains__, "cloze".__ne__, bool
_OF_A_RUN: list[tuple[str, str, str, Page, Callable[[str], bool]]] = [
    ("Run", "Metrics", "monitoring", metrics.metrics, _ANY),
    ("Run", "By loss", "sort", losses.by_loss, _ANY),
    ("Run", "Tokens and labels", "token", losses.by_token, _LOSS),
    ("Run", "Errors", "error", metrics.errors, _TAGGING),
    ("Run", "Suspects", "edit_note", suspects.suspects, _TAGGING),
    ("Run", "Compare", "compare_arrows", metrics.compare, _ANY),
    ("Model", "Embeddings", "scatter_plot", embeddings.embeddings, _TAGGING),
    ("Model", "Activations", "bolt", model.activations, _ANY),
    ("Model", "Probe", "science", model.probe, _ANY),
]
_OF_A_STORE: list[tuple[str, str, str, Page]] = [
    ("Data", "Overview", "dashboard", data.overview),
    ("Data", "Examples", "search", data.examples),
    ("Data", "Batches", "view_week", data.batches),
    ("Data", "Duplicates", "content_copy", data.duplicates),
    ("Data", "Tables", "table", tables.tables),
]


def navigate(subject: Subject) -> None:
    logo = files(__package__).joinpath("logo.svg").read_text("utf-8")
    icon = re.sub("<text.*</text>", "", logo).replace("164", "28")
    st.set_page_config(f"{subject.name} · tokenloom", icon, "wide")
    st.logo(logo, icon_image=icon)
    show(style())
    listed = [entry[:4] for entry in _OF_A_RUN if subject.found_run and entry[4](subject.task)]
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


def _guarded(page: Page, subject: Subject) -> None:
    try:
        page(subject)
    except (TokenloomError, OSError) as error:
        show(note(str(error)))
