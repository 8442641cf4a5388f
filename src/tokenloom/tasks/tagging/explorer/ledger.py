"""The corrections that a person has accepted, in a file beside the run."""

from __future__ import annotations

from dataclasses import dataclass
from pathlib import Path

from tokenloom.explorer.queries.database import sql
from tokenloom.explorer.queries.sources import find_source
from tokenloom.scoring.run import Run
from tokenloom.store.files import write_whole
from tokenloom.store.locks import locked
from tokenloom.store.store import Store
from tokenloom.tasks.tagging.corrections import Correction, Corrections

_READING = "task", "columns", "labels", "tag_scheme", "encoding", "sheet"


@dataclass(frozen=True)
class Ledger:
    run: Run
    store: Store | None

    @property
    def path(self) -> Path:
        folder = self.run.path.resolve()
        return folder.with_name(f"{folder.name}.corrections.json")

    def read(self) -> dict[tuple[str, int, int], Correction]:
        listed = Corrections.read(self.path).corrections if self.path.exists() else []
        return {correction.place: correction for correction in listed}

    def record(self, correction: Correction) -> None:
        """One that gives a word its old tag back withdraws the earlier one."""
        with locked(self.path.with_name(f".{self.path.name}.lock")):
            accepted = self.read() | {correction.place: correction}
            kept = [each for _, each in sorted(accepted.items()) if each.new != each.old]
            stated = self.store.manifest.options if self.store is not None else {}
            options = {name: stated[name] for name in _READING if stated.get(name) is not None}
            whole = Corrections(
                sources=self._sources(),
                options=options,
                ignored_types=list(self.run.manifest.options["ignore_type"]),
                corrections=kept,
            )
            write_whole(self.path, whole.encode())

    def _sources(self) -> dict[str, str]:
        if self.store is None:
            query = "select file from examples group by file order by min(example)"
            names, beside = sql(self.run, query)["file"].to_pylist(), self.run.path
        else:
            names, beside = self.store.manifest.sources, self.store.path
        return {name: find_source(beside, name) or name for name in dict.fromkeys(names)}
