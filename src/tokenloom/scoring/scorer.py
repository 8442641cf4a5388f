"""What `score` needs of each task."""

from __future__ import annotations

from abc import ABC, abstractmethod
from collections.abc import Iterator, Mapping, Sequence
from functools import cached_property
from typing import Any

import pyarrow as pa

from tokenloom.core import registry
from tokenloom.core.errors import Finding, UsageError
from tokenloom.core.examples import Example
from tokenloom.core.spec import loaded
from tokenloom.scoring.model import Model
from tokenloom.store.store import Store

Block = str | list[list[str]]
"""A line, or the rows of a table."""


class Scorer(ABC):
    """`score` may run in any process. `add` then sees every table once, in the store's order."""

    cuts_long_examples = False
    """Whether it can take an example that is past the model's limit."""

    def __init__(self, store: Store, model: Model, options: Mapping[str, Any]) -> None:
        self.store, self.model, self.options = store, model, options
        self.findings: list[Finding] = []

    @classmethod
    @abstractmethod
    def model_kind(cls, store: Store) -> str:
        """What follows `AutoModelFor`, to load a model by its name. It may refuse the store."""

    @abstractmethod
    def score(self, examples: Sequence[Example]) -> tuple[pa.Table, dict[str, pa.Array]]:
        """The table of tokens, and the examples' own columns. Each example has a `number`."""

    @abstractmethod
    def add(self, tokens: pa.Table, examples: pa.Table) -> None:
        """Count some whole records towards the metrics."""

    @abstractmethod
    def metrics(self) -> dict[str, Any]: ...

    @staticmethod
    def summary(metrics: Mapping[str, Any]) -> Iterator[Block]:
        """What the command prints."""
        figures = {name: value for name, value in metrics.items() if isinstance(value, int | float)}
        yield [[name, f"{value:,.6g}"] for name, value in figures.items()]

    @staticmethod
    def extra_files(metrics: Mapping[str, Any]) -> dict[str, bytes]:
        """Any that the run's folder has beside its tables."""
        return {}

    def warn(self, code: str, message: str) -> None:
        self.findings.append(Finding("warning", code, self.store.name, None, message))

    @cached_property
    def pieces(self) -> pa.Array:
        return pa.array(self.store.tokenizer.pieces, pa.string())


def scorer_of(task: str) -> type[Scorer]:
    if (part := registry.spec_of(task).scorer) is None:
        raise UsageError(f"score does not take stores of {task}.")
    kind: type[Scorer] = loaded(part)
    return kind


def confusion_table(confusion: Mapping[str, Any]) -> Block:
    names = confusion["labels"]
    rows = zip(names, confusion["counts"], strict=True)
    return [
        ["Label ↓ predicted →", *names],
        *([name, *(f"{n:,}" for n in row)] for name, row in rows),
    ]
