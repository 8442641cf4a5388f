"""Controls whose values are in the page's URL, so that any state can be linked to.

A value that a control cannot take gives way to its default. A change goes back to the first page.
"""

from __future__ import annotations

import math
from collections.abc import Callable, Sequence
from typing import Any

import streamlit as st

PAGE = "page"


def get(name: str) -> str | None:
    value: str | None = st.query_params.get(name)
    return value


def state() -> dict[str, list[str]]:
    return {name: st.query_params.get_all(name) for name in st.query_params}


def put(values: dict[str, Any]) -> None:
    """None takes a name away."""
    merged = state() | {PAGE: None} | values
    st.query_params.from_dict({name: value for name, value in merged.items() if value is not None})


def text(label: str, name: str, **more: Any) -> str:
    return str(_bound(st.text_input, label, name, get(name) or "", "", **more))


def number(
    label: str, name: str, default: Any = None, least: Any = None, most: Any = None, **more: Any
) -> Any:
    """It is whole if it has a `least`. An empty box gives None, or else the default."""
    try:
        value = (float if least is None else int)(get(name) or "")
        is_valid = math.isfinite(value) if least is None else least <= value <= (most or 2**53 - 1)
    except ValueError:
        value, is_valid = None, False
    more |= {"format": "%g"} if least is None else {"min_value": least, "max_value": most}
    value = value if is_valid else default
    return _bound(st.number_input, label, name, value, default, value=None, **more)


def select(
    label: str, name: str, options: Sequence[str], default: str | None = None, **more: Any
) -> Any:
    value = get(name) if get(name) in options else default
    more |= {"index": None} if default is None else {}
    return _bound(st.selectbox, label, name, value, default, options=options, **more)


def several(label: str, name: str, options: Sequence[str], **more: Any) -> list[str]:
    values = [each for each in dict.fromkeys(st.query_params.get_all(name)) if each in options]
    return list(_bound(st.multiselect, label, name, values, [], options=options, **more))


def choice(label: str, options: Sequence[str], default: str | None = None, **more: Any) -> str:
    """`options` are the explorer's own words, never the user's. The label gives the name."""
    name, default = label.lower().replace(" ", "-"), default or options[0]
    more.setdefault("format_func", lambda option: option[0].upper() + option[1:])
    value = get(name) if get(name) in options else default
    more |= {"options": options, "required": True}
    return str(_bound(st.segmented_control, label, name, value, default, **more))


def page_number() -> int:
    stated = get(PAGE) or ""
    return max(int(stated), 1) if stated.isdecimal() and len(stated) < 12 else 1


def pages(count: int) -> None:
    """This widget takes its value only as a default, so each value has a widget of its own."""
    key = f"url-{st.session_state['place']}-{PAGE}-{page_number()}"
    st.pagination(
        count, default=page_number(), key=key, on_change=lambda: put({PAGE: st.session_state[key]})
    )


def _bound(
    widget: Callable[..., Any], first: Any, name: str, value: Any, default: Any, /, **more: Any
) -> Any:
    key = f"url-{st.session_state['place']}-{name}"
    if st.session_state.get(key, object()) != value:
        st.session_state[key] = value

    def changed() -> None:
        put({name: None if st.session_state[key] == default else st.session_state[key]})

    widget(first, key=key, on_change=changed, **more)
    return value
