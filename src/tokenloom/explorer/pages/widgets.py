"""Controls that several pages use."""

from __future__ import annotations

import json
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager
from functools import cache
from typing import Any, TypeVar

import pyarrow as pa
import streamlit as st
from markupsafe import Markup

from tokenloom.core.shuffling import key_of
from tokenloom.display.markup import element, joined
from tokenloom.explorer.queries.database import Found
from tokenloom.explorer.views.parts import note

T = TypeVar("T")

_PICKER = """
export default function ({ data, parentElement, setStateValue }) {
    parentElement.innerHTML = data;
    for (const part of parentElement.querySelectorAll("[data-pick]")) {
        part.onclick = () => setStateValue("picked", part.dataset.pick);
        part.onkeydown = (event) => event.key === "Enter" && part.click();
    }
}
"""


def show(*parts: Markup | None) -> None:
    if whole := joined(parts):
        st.html(str(whole))


def choice(label: str, options: Sequence[str], **more: Any) -> str:
    """`options` are the explorer's own words, never the user's."""
    more.setdefault("format_func", lambda option: option[0].upper() + option[1:])
    return str(st.segmented_control(label, options, default=options[0], required=True, **more))


def picker(key: str, draw: Callable[[Any], Markup]) -> Any:
    """Show HTML, and give the JSON `data-pick` of the part last clicked, which `draw` gets too."""
    stated = (st.session_state.get(key) or {}).get("picked")
    picked = stated and json.loads(stated)
    _picker()(data=str(draw(picked)), key=key, on_picked_change=lambda: None)
    return picked


@cache
def _picker() -> Any:
    return st.components.v2.component("tokenloom_picker", js=_PICKER, isolate_styles=False)


@contextmanager
def paging(
    source: pa.Table | Callable[..., Found], *filters: object, noun: str, size: int = 10
) -> Iterator[pa.Table]:
    """One page of a table or a query. Paging starts anew when any of `filters` changes."""
    key = f"page-{key_of(*filters)}"
    offset = (st.session_state.get(key, 1) - 1) * size
    if callable(source):
        rows, total = source(limit=size, offset=offset)
    else:
        rows, total = source.slice(offset, size), len(source)
    if not total:
        show(note(f"There are no {noun}."))
    else:
        show(
            element("div", "tl-side", f"{offset + 1:,}–{offset + len(rows):,} of {total:,} {noun}")
        )
    yield rows
    if total > size:
        st.pagination(-(-total // size), key=key)


@st.cache_resource(max_entries=16, show_spinner="Working…")
def _remembered(key: tuple[object, ...], _compute: Callable[[], Any]) -> Any:
    return _compute()


def remembered(compute: Callable[[], T], *key: object) -> T:
    """A server has one subject, so `key` need only tell its answers apart."""
    answer: T = _remembered(key, compute)
    return answer
