"""What a task is: the way from one kind of record to examples."""

from __future__ import annotations

from abc import ABC, abstractmethod
from collections.abc import Mapping, Sequence
from typing import Any

from tokenloom.errors import Finding, UsageError
from tokenloom.examples import Examples, Objective
from tokenloom.fitting import FitRule
from tokenloom.log import Log
from tokenloom.options import Options
from tokenloom.tokenizers.base import Tokenizer

RULES_VERSION = 1
"""Raise this when any input would get other ids, labels or findings, so that shards are redone."""


class Task(ABC):
    """Made once in each process. The constructor refuses options that cannot work."""

    objective: Objective = "next-token"
    label_names: list[str] | None = None
    fit: FitRule = "whole"
    batching = "pad"

    def __init__(self, tokenizer: Tokenizer, options: Options) -> None:
        self.tokenizer = tokenizer
        self.options = options

    @abstractmethod
    def encode(self, records: Sequence[Any], log: Log) -> Examples:
        """The records' examples, in order. A record that gives none is rejected in `log`."""

    @property
    def assets(self) -> dict[str, bytes]:
        """Files, beyond the tokenizer's, that decide the examples. The store keeps them."""
        return {}

    def room(self) -> int:
        """How many tokens fit between the tokenizer's own, in a task that cuts its own windows."""
        limit = self.options.max_length or self.tokenizer.max_length or 2**31
        if (room := limit - sum(map(len, self.tokenizer.frame))) < 1:
            raise UsageError(
                f"max_length={limit} leaves no room beside the tokenizer's own tokens."
            )
        return room

    def review(self, tally: Finding, counts: Mapping[str, int]) -> Finding:
        """A last word on one of the task's tallies, once the whole build's counts are known."""
        return tally
