"""What `score` needs of each task."""

from __future__ import annotations

from abc import ABC, abstractmethod
from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property
from typing import Any, Literal

import pyarrow as pa

from tokenloom.errors import Finding
from tokenloom.scoring.model import Model
from tokenloom.store.store import Store

Example = dict[str, Any]
Method = Literal["pll", "longest-piece"]


@dataclass(frozen=True)
class Settings:
    """The options that change a run's content."""

    method: Method | None
    hidden_states: bool
    ignore_type: tuple[str, ...]


class Scorer(ABC):
    """`score` may run in any process. `add` then sees every table once, in the store's order."""

    def __init__(self, store: Store, model: Model, settings: Settings) -> None:
        self.store, self.model, self.settings = store, model, settings
        self.findings: list[Finding] = []

    @abstractmethod
    def score(self, examples: Sequence[Example]) -> tuple[pa.Table, dict[str, pa.Array]]:
        """The table of tokens, and the columns of the examples' own. Each has its `number`."""

    @abstractmethod
    def add(self, tokens: pa.Table, examples: pa.Table) -> None:
        """Count some whole records towards the metrics."""

    @abstractmethod
    def metrics(self) -> dict[str, Any]: ...

    def warn(self, code: str, message: str) -> None:
        self.findings.append(Finding("warning", code, self.store.name, None, message))

    @cached_property
    def pieces(self) -> pa.Array:
        return pa.array(self.store.tokenizer.pieces, pa.string())
