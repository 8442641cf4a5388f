"""The accepted corrections, and the steps from them to a new run."""

from __future__ import annotations

from collections.abc import Iterator
from functools import partial
from pathlib import Path

import pyarrow as pa

from tokenloom.building.rereading import find_source
from tokenloom.core import registry
from tokenloom.core.errors import plural
from tokenloom.core.options import changed
from tokenloom.core.spec import Lazy
from tokenloom.display.markup import element, table
from tokenloom.display.passage import tag_chip
from tokenloom.explorer.commands import beside, command, score_command, unused
from tokenloom.explorer.pages.widgets import paging, prepared_download, row, show
from tokenloom.explorer.subject import Subject
from tokenloom.explorer.views.cards import Cards
from tokenloom.explorer.views.parts import code, heading, note
from tokenloom.reading.containers import extension_of
from tokenloom.store.store import Store
from tokenloom.tasks.tagging import CONLL_EXTENSIONS
from tokenloom.tasks.tagging.explorer.ledger import Ledger, ledger_of

_ABOUT = "Click a word on any card to correct it. The input is never changed."
_RETIRED_SHOWN = 200
_convert = Lazy("tokenloom.integrations.convert:convert")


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
    store = subject.store.whole
    to, out = _destination(store)
    said = f"{plural(len(ledger), 'correction')} in {ledger.path}."
    if lost := [name for name in store.manifest.sources if not find_source(store, name)]:
        show(note(f"{lost[0]} is not there. Add the sources' paths to the first command."))
    elif to != "conll":
        said += " The corrected file has the words, tags and ids, and no other column."
    steps = [command("convert", corrections=ledger.path, to=to, out=out)]
    steps += _building_and_scoring(subject, out, is_copy=to == "conll")
    show(element("p", "tl-about", said), code("\n".join(steps)))
    with row():
        write = partial(_write, ledger.path, to)
        prepared_download("Write the corrected file", out.name, write)


def _destination(store: Store) -> tuple[str, Path]:
    """One CoNLL file can be copied with all that it has."""
    first, *others = store.manifest.sources
    is_conll = not others and store.manifest.detected.endswith("CoNLL")
    own = extension_of(first) if extension_of(first) in CONLL_EXTENSIONS else ".conll"
    name = f"{Path(first).name.partition('.')[0].strip('<>')}.corrected"
    path = beside(store).with_name(name + (own if is_conll else ".jsonl"))
    return "conll" if is_conll else "jsonl", unused(path)


def _building_and_scoring(subject: Subject, source: Path, *, is_copy: bool) -> Iterator[str]:
    """With the earlier options, but for those about a layout that the new file does not have."""
    store = subject.store.whole
    declared = registry.declared([store.spec])
    options = {
        name: value
        for name, value in changed(store.manifest.options, declared).items()
        if name != "encoding" and (is_copy or name not in ("columns", "sheet", "keep"))
    }
    out = unused(beside(store))
    yield command("build", source, tokenizer=store.manifest.tokenizer.name, **options, out=out)
    if subject.found_run:
        yield score_command(subject.run, out, subject.model)


def _write(corrections: Path, to: str, out: Path) -> None:
    _convert(corrections=corrections, to=to, out=out)
