"""What is being explored: a store, or a run with its store if that can still be found."""

from __future__ import annotations

import os
from contextlib import suppress
from dataclasses import dataclass
from pathlib import Path

from tokenloom.core.errors import DataError, UsageError
from tokenloom.core.rows import Row
from tokenloom.explorer.commands import path_of
from tokenloom.explorer.queries.database import sql
from tokenloom.scoring.run import VIEW, WORK, Run
from tokenloom.store.store import Store


@dataclass(frozen=True, eq=False)
class Subject:
    """`model` stands in for the one that the run names, and `compare` is a second run."""

    name: str
    found_store: Store | None
    found_run: Run | None = None
    model: str | None = None
    compare: str | None = None

    @classmethod
    def open(
        cls, path: str | os.PathLike[str], model: str | None = None, compare: str | None = None
    ) -> Subject:
        name = os.path.basename(os.path.abspath(path))
        if not any(Path(path, part).expanduser().is_dir() for part in ("tokens", WORK)):
            if model or compare:
                raise UsageError(f"--model and --compare are for a run, which {path} is not.")
            return cls(name, Store(path))
        run = Run(path)
        return cls(name, _store_of(run), run, model, compare)

    @property
    def run(self) -> Run:
        assert self.found_run is not None
        return self.found_run

    @property
    def store(self) -> Store:
        if self.found_store is None:
            raise UsageError(
                f"This needs the run's store, which is no longer at {self.run.manifest.store}.\n"
                "Put it back, or beside the run, or make it again with tokenloom build."
            )
        return self.found_store

    @property
    def task(self) -> str:
        return self.found_run.manifest.task if self.found_run else self.store.task

    @property
    def is_aligned(self) -> bool:
        """Whether it has a run and a store, whose examples are the same and have one numbering."""
        if self.found_run is None or self.found_store is None:
            return False
        return self.found_store.fingerprint == self.found_run.manifest.store_fingerprint

    @property
    def scored_path(self) -> str:
        """What names the run's examples on a command line. A split is saved within its run."""
        return path_of(self.store) if self.is_aligned else self.run.manifest.store

    def number_of(self, example: Row, tokens: list[Row]) -> int | None:
        """In the store, for a row of the run, which may be of a part of it or an older build."""
        if self.is_aligned:
            return int(example["example"])
        if (store := self.found_store) is None:
            return None
        query = "from examples where file = $file and line = $line and length = $length"
        for number in map(int, sql(store, query, **example)["example"].to_pylist()):
            ids = store[number]["input_ids"]
            if all(
                ids[each["position"]] == each["token_id"] for each in tokens if "position" in each
            ):
                return number
        return None

    def stored(self, example: Row, tokens: list[Row]) -> Row | None:
        """The store's example for a row of the run."""
        number = self.number_of(example, tokens)
        return None if number is None else self.store[number]


def _store_of(run: Run) -> Store | None:
    """The two may have moved together."""
    stated, found = run.manifest.store, []
    for path in stated, run.path / VIEW, run.path.absolute().parent / os.path.basename(stated):
        with suppress(DataError):
            found.append(Store(path))
    found = [store for store in found if store.task == run.manifest.task]
    same = [store for store in found if store.fingerprint == run.manifest.store_fingerprint]
    return next(iter(same + found), None)
