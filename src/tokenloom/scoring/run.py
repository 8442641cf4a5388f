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
VIEW = "store.view"
"""In the run of a view that had no file of its own."""
WORK = ".tokenloom-run"
"""In a run that is being written."""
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


def with_mean_loss(examples: pa.Table, tokens: pa.Table) -> pa.Table:
    """Where examples have a summed loss: that for each label. It is null if none was scored.

    The labels are counted by the column `scored`, or else as the tokens that have a loss. With
    neither, an example has one.
    """
    if "loss" not in examples.column_names or MEAN_LOSS in examples.column_names:
        return examples
    if "scored" in examples.column_names:
        counts = examples["scored"].to_numpy()
    elif "loss" in tokens.column_names:
        owners = tokens["example"].filter(tokens["loss"].is_valid()).to_numpy()
        rows = examples["example"].to_numpy().searchsorted(owners)
        counts = np.bincount(rows, minlength=len(examples))
    else:
        counts = np.ones(len(examples))
    losses = examples["loss"].cast(pa.float64()).to_numpy()
    means = pa.array(losses / counts.clip(1), mask=(counts == 0) | np.isnan(losses))
    return examples.append_column(MEAN_LOSS, means)


def table_file(table: str, number: int) -> str:
    return f"{table}/{number:06}.parquet"


def open_run(path: str | os.PathLike[str]) -> Run:
    """Open a run that `score` wrote. It needs no torch.

    Args:
        path: The run's folder.

    Returns:
        The run.

    Raises:
        DataError: If it is not complete.

    Examples:
        >>> loss = tokenloom.open_run("chats.run").metrics["loss"]
    """
    return Run(path)


class Run:
    """What a model made of a store: its metrics, and a table each of examples and tokens.

    Args:
        path: As for `tokenloom.open_run`.

    Examples:
        >>> loss = run.metrics["loss"]
    """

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
        stated, metrics = self.manifest, self.metrics
        main = next((name for name in ("f1", "accuracy", "loss") if metrics.get(name)), None)
        figure = f", {main} {metrics[main]:.3f}" if main else ""
        scored = f"{metrics['examples']:,} {stated.task} examples of {stated.store}"
        return f"<Run {self.path}: {stated.model} on {scored}{figure}>"

    @property
    def metrics(self) -> dict[str, Any]:
        """Its task's figures, such as `loss`, `accuracy` or `f1`."""
        return self.manifest.metrics

    @property
    def findings(self) -> list[Finding]:
        """What scoring warned of."""
        return self.manifest.findings

    @property
    def report(self) -> dict[str, Any]:
        """What `score --json` prints."""
        findings = [dataclasses.asdict(finding) for finding in self.findings]
        return {"task": self.manifest.task, **self.metrics, "findings": findings}

    def files(self, table: str) -> list[Path]:
        return [self.path / table_file(table, number) for number in range(self.manifest.files)]

    def tokens(self, columns: list[str] | None = None) -> pa.Table:
        """A row for each token, in the store's order.

        Args:
            columns: Those to read. By default, all.

        Returns:
            An Arrow table, which `.to_pandas()` and Polars both take.

        Examples:
            >>> losses = run.tokens(["example", "loss"]).to_pandas()
        """
        return self._table("tokens", columns)

    def examples(self, columns: list[str] | None = None) -> pa.Table:
        """A row for each example, in the store's order.

        Args:
            columns: Those to read. By default, all.

        Returns:
            An Arrow table, which `.to_pandas()` and Polars both take.

        Examples:
            >>> losses = run.examples(["example", "loss"]).to_pandas()
        """
        if (columns and MEAN_LOSS not in columns) or self.stores_mean_loss:
            return self._table("examples", columns)
        counting = [name for name in self._columns("tokens") if name in ("example", "loss")]
        table = with_mean_loss(self._table("examples", None), self._table("tokens", counting))
        return table.select(columns) if columns else table

    @property
    def stores_mean_loss(self) -> bool:
        """Release 0.1 did not write that column, and `examples` then works it out."""
        return MEAN_LOSS in self._columns("examples")

    def score_columns(self) -> list[str]:
        """Those of `examples` that scoring gave, without the store's kept columns."""
        names = [name for name in self._columns("examples") if name not in self.manifest.kept]
        return names + [MEAN_LOSS] * ("loss" in names and MEAN_LOSS not in names)

    def _columns(self, table: str) -> list[str]:
        return list(pq.read_schema(self.files(table)[0]).names)

    def _table(self, table: str, columns: list[str] | None) -> pa.Table:
        return pa.concat_tables(pq.read_table(file, columns=columns) for file in self.files(table))
