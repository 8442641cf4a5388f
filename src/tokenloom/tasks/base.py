"""What a task is: the way from one kind of record to examples."""

from __future__ import annotations

from abc import ABC, abstractmethod
from collections.abc import Mapping, Sequence
from typing import Any

from tokenloom.errors import Finding
from tokenloom.examples import Examples
from tokenloom.fitting import FitRule
from tokenloom.log import Log
from tokenloom.options import Options
from tokenloom.tokenizers.base import Tokenizer

RULES_VERSION = 1
"""Raise this when any input would get other ids, labels or findings, so that shards are redone."""


class Task(ABC):
    """Made once in each process. The constructor refuses options that cannot work."""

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

    def review(self, tally: Finding, counts: Mapping[str, int]) -> Finding:
        """A last word on one of the task's tallies, once the whole build's counts are known."""
        return tally
