"""The raw tables."""

from __future__ import annotations

from functools import partial

from tokenloom.display.markup import element, table
from tokenloom.explorer import queries
from tokenloom.explorer.pages import url
from tokenloom.explorer.pages.widgets import download, paging, row, show
from tokenloom.explorer.queries.tables import TEXT, table_names
from tokenloom.explorer.subject import Subject
from tokenloom.explorer.views.parts import heading, link, shortened

_MOST_SHARED = 40
_ABOUT = (
    "Click a heading to sort by it. In the CSV, a cell that a spreadsheet would run starts with an "
    "apostrophe."
)


def tables(subject: Subject) -> None:
    source = subject.found_run or subject.store
    texts = subject.store if subject.is_aligned or not subject.found_run else None
    show(heading("Tables", _ABOUT))
    with row():
        name = url.choice("Table", table_names(source))
        for kind, write in ("CSV", queries.as_csv), ("Parquet", queries.as_parquet):
            download(kind, f"{name}.{kind.lower()}", partial(write, source, name, texts=texts))
    columns = queries.rows(source, name, limit=0).rows.column_names
    order, descending = url.get("sort") if url.get("sort") in columns else None, url.get("down")

    def head(column: str) -> object:
        arrow = (" ↓" if descending else " ↑") * (column == order)
        state = {"table": name, "sort": column, "down": None if arrow == " ↓" else 1}
        return link("tables", state, column, arrow) if column in columns else column

    def cell(column: str, value: object) -> object:
        if column == "example":
            return link("example", {"n": value, "of": None if texts is not None else "run"}, value)
        if column == TEXT:
            own = f"…{str(value)[shared:]}" if shared else value
            return element("span", "tl-cell", shortened(own, 160), dir="auto")
        is_long = isinstance(value, str | list | dict)
        return element("span", "tl-whole", shortened(value, 48)) if is_long else value

    fetch = partial(
        queries.rows, source, name, order=order, descending=bool(descending), texts=texts
    )
    with paging(fetch, "rows", 50) as rows:
        shared = _shared_start(rows[TEXT].to_pylist()) if TEXT in rows.column_names else 0
        lines = ([cell(*each) for each in own.items()] for own in rows.to_pylist())
        show(table(list(map(head, rows.column_names)), lines))


def _shared_start(texts: list[str]) -> int:
    """How much they all begin with, if that would fill a cell, as a system prompt does."""
    letters = enumerate(zip(*map(str, texts), strict=False))
    length = next((at for at, each in letters if len(set(each)) > 1), 0)
    return length if length > _MOST_SHARED else 0
