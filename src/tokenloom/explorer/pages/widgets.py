"""What several pages use."""

from __future__ import annotations

import re
import tempfile
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Any, TypeVar

import pyarrow as pa
import streamlit as st
from markupsafe import Markup

from tokenloom.core.errors import TokenloomError
from tokenloom.display.markup import element, joined
from tokenloom.explorer.pages import url
from tokenloom.explorer.queries.database import Found
from tokenloom.explorer.subject import Subject
from tokenloom.explorer.views.parts import note, with_warnings

T = TypeVar("T")


def show(*parts: Markup | None) -> None:
    if whole := joined(parts):
        st.html(str(whole))


def plain(text: str) -> str:
    """For a label, which Streamlit reads as Markdown."""
    return re.sub(r"[!-/:-@\[-`{-~]", r"\\\g<0>", text)


def row() -> Any:
    """Controls side by side."""
    return st.container(horizontal=True, vertical_alignment="bottom")


@contextmanager
def paging(
    source: pa.Table | Callable[..., Found], noun: str, size: int = 10
) -> Iterator[pa.Table]:
    """One page of a table or a query."""
    offset = (url.page_number() - 1) * size
    if callable(source):
        rows, total = source(limit=size, offset=offset)
    else:
        rows, total = source.slice(offset, size), len(source)
    last = -(-total // size)
    if total and not len(rows):  # What was on this page has been undone.
        url.put({url.PAGE: last})
        st.rerun()
    span = f"{offset + 1:,}–{offset + len(rows):,} of {total:,} {noun}"
    show(element("div", "tl-side", span) if total else note(f"There are no {noun}."))
    yield rows
    if last > 1:
        url.pages(last)


@contextmanager
def explaining() -> Iterator[None]:
    """Show an error in place, and go on below."""
    try:
        yield
    except (TokenloomError, OSError) as error:
        findings = getattr(error, "findings", ())
        show(note(str(error)), *(note(str(f)) for f in findings[:5] if str(f) not in str(error)))


def download(label: str, name: str, data: Callable[[], bytes] | bytes) -> None:
    st.download_button(plain(label), data, name, on_click="ignore", icon=":material/download:")


def prepared_download(label: str, name: str, write: Callable[[Path], object]) -> None:
    """For a file whose writing may be refused, which a download alone could not say."""
    if st.button(label, icon=":material/draft:"):
        with explaining(), tempfile.TemporaryDirectory() as folder, st.spinner("Writing…"):
            _, notes = with_warnings(lambda: write(Path(folder, name)))
            download(f"Download {name}", name, Path(folder, name).read_bytes())
            show(*notes)


@st.cache_resource(max_entries=24, show_spinner="Working…", hash_funcs={Subject: id})
def _remembered(subject: Subject, key: tuple[object, ...], _compute: Callable[[], Any]) -> Any:
    return subject, _compute()  # While it is held here, no other subject can have its id.


def remembered(subject: Subject, compute: Callable[[], T], *key: object) -> T:
    """A subject that is opened again starts afresh."""
    answer: T = _remembered(subject, key, compute)[1]
    return answer
