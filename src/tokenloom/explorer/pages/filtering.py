"""The filters that Examples, By loss and Clean up share."""

from __future__ import annotations

import streamlit as st

from tokenloom.core.arrays import Array
from tokenloom.core.errors import plural
from tokenloom.curation.where import evaluate
from tokenloom.display.markup import element
from tokenloom.explorer.pages import url
from tokenloom.explorer.pages.widgets import plain, remembered, row, show
from tokenloom.explorer.queries.filters import Column, Filters, columns_of
from tokenloom.explorer.subject import Subject
from tokenloom.explorer.views.parts import link
from tokenloom.scoring.run import Run

_NAMES = "min.", "max.", "is.", "has.", "where"
_TITLES = {"length": "Tokens", "mean_loss": "Mean loss", "file": "File"}


def run_for_filters(subject: Subject) -> Run | None:
    return subject.run if subject.is_aligned else None


def filters_button(subject: Subject) -> Filters:
    """Its controls are in a popover."""
    filters = Filters()
    columns = remembered(
        subject, lambda: columns_of(subject.store, run_for_filters(subject)), "columns"
    )
    with st.popover("Filters", icon=":material/filter_list:", key="filters"):
        for column in columns:
            _controls(filters, column)
        filters.add_expression(url.text("Where", "where", placeholder="Any DuckDB expression"))
    return filters


def chosen_by(subject: Subject, filters: Filters) -> Array | None:
    """A bool for each example, if any filter is set. This also says which are."""
    if (where := filters.where()) is None:
        return None
    state = url.state()
    own = {name: values for name, values in state.items() if name.startswith(_NAMES)}
    others = {name: values for name, values in state.items() if name not in (*own, url.PAGE)}
    clear = link(st.session_state["place"], others, "Clear")
    keep = link("clean-up", own, "Keep only these")
    said = f"{plural(len(filters), 'filter')}: {where}   "
    show(element("div", "tl-side", said, clear, "   ", keep))
    run = run_for_filters(subject)
    return remembered(subject, lambda: evaluate(subject.store, where, run)[0], "where", where)


def _controls(filters: Filters, column: Column) -> None:
    name, title = column.name, _TITLES.get(column.name) or plain(column.name)
    if column.kind in ("range", "loss"):
        with row():
            least = url.number(f"{title}, at least", f"min.{name}", width=170)
            most = url.number(f"{title}, at most", f"max.{name}", width=170)
        filters.add_range(column, least, most)
    elif column.kind == "part":
        filters.add_text(column, url.text(f"{title} contains", f"has.{name}"))
    else:
        values = url.several(title, f"is.{name}", column.values, placeholder="Any")
        filters.add_values(column, values)
