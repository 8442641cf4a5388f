"""A run: a folder of Parquet with a versioned manifest. Opening one needs no torch."""

from __future__ import annotations

import dataclasses
import os
from pathlib import Path
from typing import Annotated, Any

import msgspec
import pyarrow as pa
import pyarrow.parquet as pq

from tokenloom.core.errors import DataError, Finding

FORMAT = "tokenloom-run"
VERSION = 1
MANIFEST = "manifest.json"
TABLES = "tokens", "examples"


class RunManifest(msgspec.Struct, frozen=True, kw_only=True):
    format: str = FORMAT
    version: int = VERSION
    key: str
    """A hash of the store's content, the model's weights and the options."""
    task: str
    store: str
    store_fingerprint: str
    model: str
    options: dict[str, Any]
    files: Annotated[int, msgspec.Meta(ge=1, le=999_999)]
    metrics: dict[str, Any]
    findings: list[Finding]


def table_file(table: str, number: int) -> str:
    return f"{table}/{number:06}.parquet"


def open_run(path: str | os.PathLike[str]) -> Run:
    """Open a run. One that is not complete raises `DataError`."""
    return Run(path)


class Run:
    def __init__(self, path: str | os.PathLike[str]) -> None:
        self.path = Path(path).expanduser()
        try:
            stated = msgspec.json.decode((self.path / MANIFEST).read_bytes(), type=dict[str, Any])
            if stated.get("format") == FORMAT and stated["version"] > VERSION:
                message = f"the run has format version {stated['version']}\nUpgrade tokenloom."
                raise DataError.at(str(path), "newer-run", message)
            self.manifest = msgspec.convert(stated, RunManifest)
        except (OSError, KeyError, TypeError, UnicodeError, RecursionError, msgspec.MsgspecError):
            advice = (
                "Make one with `tokenloom score`. A run that was stopped continues if run again."
            )
            raise DataError.at(
                str(path), "not-a-run", f"this is not a finished run\n{advice}"
            ) from None
        for file in (file for table in TABLES for file in self.files(table)):
            if not file.is_file():
                raise DataError.at(str(path), "not-a-run", f"{file} is missing\nScore it again.")

    def __repr__(self) -> str:
        return f"<Run {self.path}: {self.manifest.model} on {self.manifest.store}>"

    @property
    def metrics(self) -> dict[str, Any]:
        return self.manifest.metrics

    @property
    def findings(self) -> list[Finding]:
        return self.manifest.findings

    @property
    def report(self) -> dict[str, Any]:
        """What `score --json` prints."""
        findings = [dataclasses.asdict(finding) for finding in self.findings]
        return {"task": self.manifest.task, **self.metrics, "findings": findings}

    def files(self, table: str) -> list[Path]:
        return [self.path / table_file(table, number) for number in range(self.manifest.files)]

    def tokens(self, columns: list[str] | None = None) -> pa.Table:
        """A row for each token, in the store's order. `.to_pandas()` and Polars both take it."""
        return self._table("tokens", columns)

    def examples(self, columns: list[str] | None = None) -> pa.Table:
        """A row for each example, in the store's order."""
        return self._table("examples", columns)

    def _table(self, table: str, columns: list[str] | None) -> pa.Table:
        return pa.concat_tables(pq.read_table(file, columns=columns) for file in self.files(table))
