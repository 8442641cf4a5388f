"""The accepted corrections, and the steps from them to a new run."""

from __future__ import annotations

import pyarrow as pa

from tokenloom.building.source_files import find_source
from tokenloom.core.errors import plural
from tokenloom.display.markup import element, table
from tokenloom.display.passage import tag_chip
from tokenloom.explorer.pages.widgets import paging, prepared_download, row, show
from tokenloom.explorer.subject import Subject
from tokenloom.explorer.views.cards import Cards
from tokenloom.explorer.views.parts import code, heading, note
from tokenloom.tasks.tagging.explorer.ledger import Ledger, ledger_of
from tokenloom.tasks.tagging.explorer.next_round import NextRound

_ABOUT = "Click a word on any card to correct it. The input is never changed."
_RETIRED_SHOWN = 200


def corrections(subject: Subject) -> None:
    show(heading("Corrections", _ABOUT))
    ledger, cards = ledger_of(subject), Cards(subject)
    ledger.save()
    if len(ledger):
        _next_steps(subject, ledger)
    if ledger.retired:
        said = f"{len(ledger.retired):,} retired: the data has taken them in, or has no such word"
        rows = (
            [f"{each.file}:{each.line}", each.text, tag_chip(each.old), tag_chip(each.new)]
            for each in ledger.retired[-_RETIRED_SHOWN:]
        )
        listed = table(["Place", "Word", "Was", "Became"], rows)
        show(element("details", "", element("summary", "", said), listed))
    show(cards.legend(scored=False))
    with paging(pa.table({"example": ledger.corrected()}), "corrected sentences") as page:
        show(*map(cards.of_store, page["example"].to_pylist()))


def _next_steps(subject: Subject, ledger: Ledger) -> None:
    store, steps = subject.store, NextRound(subject, ledger)
    said = f"{plural(len(ledger), 'correction')} in {ledger.path}."
    if lost := [name for name in store.manifest.sources if not find_source(store, name)]:
        show(note(f"{lost[0]} is not there. Add the sources' paths to the first command."))
    elif not steps.is_copy:
        said += " The corrected file has the words, tags and ids, and no other column."
    if len(store) < len(store.whole):
        said += " These commands are for the whole store, of which this is a view."
    show(element("p", "tl-about", said), code("\n".join(steps.commands())))
    with row():
        prepared_download("Write the corrected file", steps.file.name, steps.write)
