"""From filters and marks to a view, and to the cleaned file."""

from __future__ import annotations

from functools import partial
from pathlib import Path
from typing import Any

import pyarrow as pa
import streamlit as st

from tokenloom.core.errors import plural
from tokenloom.curation.select import select
from tokenloom.display.markup import element
from tokenloom.explorer.commands import beside, command, path_of, unused
from tokenloom.explorer.marks import Marks
from tokenloom.explorer.pages import url
from tokenloom.explorer.pages.duplicates import kinds_of_duplicate, threshold_box
from tokenloom.explorer.pages.filtering import filters_button, run_for_filters
from tokenloom.explorer.pages.widgets import (
    explaining,
    paging,
    prepared_download,
    remembered,
    row,
    show,
)
from tokenloom.explorer.subject import Subject
from tokenloom.explorer.views.cards import Cards
from tokenloom.explorer.views.parts import code, heading, note, tiles, with_warnings
from tokenloom.explorer.views.showing import Showing
from tokenloom.reading.containers import extension_of
from tokenloom.store.store import Store

_ABOUT = (
    "Keep the records that pass the filters. Those marked to drop go, and those marked right stay "
    "whatever their loss. The store and its source are never changed."
)
_REASONS = {
    "where": "Filtered or dropped",
    "duplicate": "Repeats",
    "near-duplicate": "Near repeats",
}
_BRIEF = Showing(most=80)


def clean_up(subject: Subject) -> None:
    store, marks = subject.store, Marks(subject.store)
    show(heading("Clean up", _ABOUT))
    with row():
        filters = filters_button(subject)
        dedupe = url.choice("Duplicates", ["keep", *kinds_of_duplicate(subject)])
        threshold = threshold_box() if dedupe == "near" else None
    where = filters.where(marks.numbers("right"), marks.numbers("drop"))
    run = run_for_filters(subject) if filters else None
    rules: dict[str, Any] = {"where": where, "run": str(run.path.absolute()) if run else None}
    rules |= {"dedupe": None if dedupe == "keep" else dedupe, "threshold": threshold}
    choose = partial(with_warnings, partial(select, store, **rules))
    view, notes = remembered(subject, choose, "select", *rules.values())
    counts = view.selections[-1]
    removed = {_REASONS[reason]: count for reason, count in counts["removed"].items()}
    figures = {"Records": counts["records"], **removed, "Kept": counts["kept"]}
    show(tiles(figures | {"Tokens kept": view.summary["tokens"]}), *notes)
    _saving(store, view, rules)
    if url.choice("List", ["marked", "removed"]) == "marked":
        _list_marked(subject, marks)
    else:
        _list_removed(subject, view)


def _saving(store: Store, view: Store, rules: dict[str, Any]) -> None:
    named = beside(store)
    if "view" not in st.session_state:
        st.session_state["view"] = str(unused(named.with_name(f"{named.stem}.clean.view")))
    with row():
        out = st.text_input("View", key="view", persist_state="session")
        is_saved = st.button("Save view", type="primary", disabled=not out)
        endings = [extension_of(name) or ".jsonl" for name in store.manifest.sources[:1]]
        ending = st.selectbox("File", list(dict.fromkeys([*endings, ".jsonl"])), width=110)
        file = unused(Path(f"{Path(out).stem or 'clean'}{ending}"))
        prepared_download("Write the cleaned file", file.name, view.write_records)
    if is_saved:
        with explaining():
            view.save(out)
            show(note(f"Saved {plural(len(view), 'example')} as {out}. A loader takes that path."))
    made = command("select", path_of(store), **rules, out=out)
    show(code(f"{made}\n{command('convert', out, to='source', out=file)}"))


def _list_marked(subject: Subject, marks: Marks) -> None:
    firsts = [own[0] for own in marks.examples.values() if own]
    if elsewhere := len(marks.examples) - len(firsts):
        said = f"{marks.path} also has {plural(elsewhere, 'mark')} of records that are not here."
        show(element("div", "tl-side", said))
    with paging(pa.table({"example": firsts}), "marked records") as rows:
        cards = Cards(subject)
        show(*(cards.of_store(number, _BRIEF) for number in rows["example"].to_pylist()))


def _list_removed(subject: Subject, view: Store) -> None:
    with paging(view.removed, "removed records") as rows:
        cards = Cards(subject)
        for each in rows.to_pylist():
            match = each["match_file"] and "Its match is {match_file}:{match_line}.".format(**each)
            said = element("div", "tl-side", match) if match else None
            show(cards.of_store(each["example"], _BRIEF, said, title=_REASONS[each["reason"]]))
