"""What every page has: its state kept, its links followed, and its buttons acted on."""

from __future__ import annotations

import json
from collections.abc import Mapping
from functools import cache
from importlib.resources import files
from typing import Any, NoReturn
from urllib.parse import parse_qs

import streamlit as st

from tokenloom.core.errors import UsageError
from tokenloom.explorer.marks import Marks
from tokenloom.explorer.pages import url
from tokenloom.explorer.subject import Subject
from tokenloom.explorer.task_views import views_of


def keep_state(place: str) -> None:
    """The sidebar's links have no query, so a page that is reached by one gets its last back."""
    session = st.session_state
    last = session.setdefault("states", {})
    by_sidebar = session.get("place") != place and not session.pop("by_link", False)
    if by_sidebar and not st.query_params and last.get(place):
        st.query_params.from_dict(last[place])
    session["place"], session["by_link"], last[place] = place, False, url.state()


def follow_clicks(subject: Subject, pages: Mapping[str, Any]) -> None:
    """The window goes back to the top whenever it shows another page of results."""
    drawn_for = st.session_state.get("subject", subject)
    st.session_state["pages"], st.session_state["subject"] = pages, subject
    shown = json.dumps([st.session_state["place"], url.get(url.PAGE), url.get("n")])
    clicked = _component()(data=shown, key="shell", on_go_change=dict, on_act_change=dict)
    if clicked.go:
        place, _, query = clicked.go.partition("?")
        go(place, parse_qs(query))
    if clicked.act and drawn_for is not subject:  # Its number may now be another record's.
        raise UsageError("The data changed under that page, so the click did nothing. Try again.")
    if clicked.act:
        name, *arguments = json.loads(clicked.act)
        {"mark": _mark, **views_of(subject.task).actions}[name](subject, *arguments)


def go(place: str, state: Mapping[str, Any]) -> NoReturn:
    st.session_state["by_link"] = True
    st.switch_page(st.session_state["pages"][place], query_params=dict(state))


def _mark(subject: Subject, number: int, verdict: Any) -> None:
    Marks(subject.store).record(number, verdict)


@cache
def _component() -> Any:
    script = files(__package__).joinpath("shell.js").read_text("utf-8")
    return st.components.v2.component("tokenloom_shell", js=script, isolate_styles=False)
