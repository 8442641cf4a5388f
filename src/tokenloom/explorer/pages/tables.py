"""The raw tables."""

from __future__ import annotations

from functools import partial

import streamlit as st

from tokenloom.display.markup import table
from tokenloom.explorer import queries
from tokenloom.explorer.pages.widgets import choice, paging, show
from tokenloom.explorer.queries.tables import table_names
from tokenloom.explorer.subject import Subject
from tokenloom.explorer.views.parts import heading


def tables(subject: Subject) -> None:
    source = subject.found_run or subject.store
    show(
        heading(
            "Tables", "In the CSV, a cell that a spreadsheet would run starts with an apostrophe."
        )
    )
    with st.container(horizontal=True, vertical_alignment="bottom"):
        name = choice("Table", table_names(source))
        for kind, write in ("CSV", queries.as_csv), ("Parquet", queries.as_parquet):
            file = f"{name}.{kind.lower()}"
            st.download_button(
                kind,
                partial(write, source, name),
                file,
                on_click="ignore",
                icon=":material/download:",
            )
    with paging(partial(queries.rows, source, name), name, noun="rows", size=50) as rows:
        show(table(rows.column_names, (list(row.values()) for row in rows.to_pylist())))
