"""From a store's corrections to its corrected file, and the commands that build and score that."""

from __future__ import annotations

from collections.abc import Iterator
from pathlib import Path
from typing import Any

from tokenloom.core import registry
from tokenloom.core.errors import DataError
from tokenloom.core.options import changed
from tokenloom.core.spec import Lazy
from tokenloom.explorer.commands import beside, command, score_command, unused
from tokenloom.explorer.subject import Subject
from tokenloom.reading.containers import extension_of
from tokenloom.store.store import Store
from tokenloom.tasks.tagging import CONLL_EXTENSIONS
from tokenloom.tasks.tagging.explorer.ledger import Ledger

_OF_LAYOUT = "columns", "sheet", "keep"
_convert = Lazy("tokenloom.integrations.convert:convert")


class NextRound:
    """`file` is a free name for the corrected file. One CoNLL source is copied with all it has."""

    def __init__(self, subject: Subject, ledger: Ledger) -> None:
        self._subject, self._ledger = subject, ledger
        self._store = store = subject.store.whole
        first, *others = store.manifest.sources
        self.is_copy = not others and store.manifest.detected.endswith("CoNLL")
        own = extension_of(first) if extension_of(first) in CONLL_EXTENSIONS else ".conll"
        name = f"{Path(first).name.partition('.')[0].strip('<>')}.corrected"
        self.file = unused(beside(store).with_name(name + (own if self.is_copy else ".jsonl")))
        self._on_error = "skip" if store.summary["rejected"] else None

    def commands(self) -> Iterator[str]:
        yield command("convert", **self._converting(), out=self.file)
        out = unused(beside(self._store))
        yield command("build", self.file, **self._building(), out=out)
        if self._subject.found_run:
            yield score_command(self._subject.run, out, self._subject.model)

    def write(self, out: Path) -> None:
        outcome = _convert(**self._converting(), out=out)
        # Skipping bad records skips the sentence of a stale correction too.
        if outcome.summary["corrected"] < len(self._ledger):
            raise DataError("Some corrections do not apply.", outcome.findings, outcome.summary)

    def _converting(self) -> dict[str, Any]:
        to = "conll" if self.is_copy else "jsonl"
        return {"corrections": self._ledger.path, "to": to, "on_error": self._on_error}

    def _building(self) -> dict[str, Any]:
        """The earlier options, but for those about a layout that the new file does not have."""
        store = self._store
        earlier = changed(store.manifest.options, registry.declared([store.spec]))
        gone = ("encoding",) if self.is_copy else ("encoding", *_OF_LAYOUT)
        kept = {name: value for name, value in earlier.items() if name not in gone}
        own = {"labels": _labels_of(store), "on_error": self._on_error}
        return {"tokenizer": _tokenizer_of(store), **kept, **own}


def _labels_of(store: Store) -> str | None:
    """A name with a comma, as a part of speech may have, can be given only by its store."""
    names = store.label_names or []
    if len(names) < 2:  # A build may settle on one, but cannot be given one.
        return None
    return store.location if any("," in name for name in names) else ",".join(names)


def _tokenizer_of(store: Store) -> str:
    """A relative path is from the folder of the build."""
    name, reading = store.manifest.tokenizer.name, store.manifest.reading
    path = Path(reading.folder, name) if reading and reading.folder else None
    return str(path) if path and path.exists() else name
