"""A run: a folder of Parquet with a versioned manifest. Opening one needs no torch."""

from __future__ import annotations

import dataclasses
import os
from pathlib import Path
from typing import Annotated, Any

import msgspec
import numpy as np
import pyarrow as pa
import pyarrow.parquet as pq

from tokenloom.core.errors import DataError, Finding

FORMAT = "tokenloom-run"
VERSION = 1
MANIFEST = "manifest.json"
TABLES = "tokens", "examples"
MEAN_LOSS = "mean_loss"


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
    kept: list[str] = []
    """The columns of its examples that the store had kept from the source."""


def with_mean_loss(examples: pa.Table) -> pa.Table:
    """Where examples have a summed loss: that for each label. It is null if none was scored."""
    names = examples.column_names
    if "loss" not in names or MEAN_LOSS in names:
        return examples
    counted = next((name for name in ("scored", "targets") if name in names), None)
    counts = examples[counted].to_numpy() if counted else np.ones(len(examples))
    losses = examples["loss"].cast(pa.float64()).to_numpy()
    means = pa.array(losses / counts.clip(1), mask=(counts == 0) | np.isnan(losses))
    return examples.append_column(MEAN_LOSS, means)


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
        if (columns and MEAN_LOSS not in columns) or MEAN_LOSS in self._stored_columns():
            return self._table("examples", columns)
        table = with_mean_loss(self._table("examples", None))  # Release 0.1 did not write it.
        return table.select(columns) if columns else table

    def score_columns(self) -> list[str]:
        """Those of `examples` that scoring gave, without the store's kept columns."""
        names = [name for name in self._stored_columns() if name not in self.manifest.kept]
        return names + [MEAN_LOSS] * ("loss" in names and MEAN_LOSS not in names)

    def _stored_columns(self) -> list[str]:
        return list(pq.read_schema(self.files("examples")[0]).names)

    def _table(self, table: str, columns: list[str] | None) -> pa.Table:
        return pa.concat_tables(pq.read_table(file, columns=columns) for file in self.files(table))
