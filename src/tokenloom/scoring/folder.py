"""A run's folder while it is being written, by one process or by many at once.

A process holds a part's lock while it scores that part. So ranks share the work with no process
group, and a part whose rank has died is taken over by whichever asks for it next.
"""

from __future__ import annotations

import shutil
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

import msgspec
import pyarrow as pa
import pyarrow.parquet as pq

from tokenloom.core.errors import DataError, UsageError
from tokenloom.scoring.run import MANIFEST, TABLES, VIEW, WORK, Run, RunManifest, table_file
from tokenloom.scoring.scorer import scorer_of
from tokenloom.store.files import replacing, write_whole
from tokenloom.store.locks import locked

_LOCKS = 1024


class RunFolder:
    """Claims a folder for the run `key`. Any other run in it stays until this one is finished."""

    def __init__(self, path: Path, key: str) -> None:
        self.path, self._key = path, key
        self._work = path / WORK
        empty = not path.exists() or (path.is_dir() and not any(path.iterdir()))
        if not (empty or self._work.exists() or self._existing()):
            raise UsageError(f"{path} exists and is not a run. Choose a new or empty folder.")
        self._work.mkdir(parents=True, exist_ok=True)

    @property
    def finished(self) -> bool:
        return (run := self._existing()) is not None and run.manifest.key == self._key

    def has(self, part: int) -> bool:
        return self._part_file(part, TABLES[-1]).exists()

    @contextmanager
    def claim(self, part: int, *, wait: bool) -> Iterator[bool]:
        """Whether this process is to score the part now."""
        with locked(self._work / f"{part % _LOCKS}.lock", wait=wait) as held:
            yield held and not self.has(part) and not self.finished

    def save(self, part: int, *tables: pa.Table) -> None:
        for name, table in zip(TABLES, tables, strict=True):
            with replacing(self._part_file(part, name)) as partial:
                pq.write_table(table, partial)

    @contextmanager
    def finishing(self) -> Iterator[bool]:
        """Whether this process is to gather the parts."""
        with locked(self._work / "finish.lock"):
            if mine := not self.finished:
                earlier = self._existing()
                for name in (MANIFEST, VIEW, *(_extra_files(earlier.manifest) if earlier else ())):
                    (self.path / name).unlink(missing_ok=True)
                for name in TABLES:
                    shutil.rmtree(self.path / name, ignore_errors=True)
            yield mine

    def gather(self, parts: range) -> list[pa.Table]:
        """Each table of a stretch, joined from its parts, in the store's order."""
        each_own = ([self._part_file(part, name) for part in parts] for name in TABLES)
        return [pa.concat_tables(map(pq.read_table, own)).sort_by("example") for own in each_own]

    def write(self, number: int, *tables: pa.Table) -> None:
        """A stretch's file of each table."""
        for name, table in zip(TABLES, tables, strict=True):
            with replacing(self.path / table_file(name, number)) as partial:
                pq.write_table(table, partial)

    def publish(self, manifest: RunManifest) -> None:
        for name, data in _extra_files(manifest).items():
            write_whole(self.path / name, data)
        write_whole(
            self.path / MANIFEST, msgspec.json.format(msgspec.json.encode(manifest), indent=1)
        )
        for parts in self._work.glob("parts-*"):
            shutil.rmtree(parts)

    def _part_file(self, part: int, table: str) -> Path:
        return self._work / f"parts-{self._key}" / f"{part}-{table}.parquet"

    def _existing(self) -> Run | None:
        try:
            return Run(self.path)
        except DataError:
            return None


def _extra_files(manifest: RunManifest) -> dict[str, bytes]:
    return scorer_of(manifest.task).extra_files(manifest.metrics)
