"""What a task is: the way from one kind of record to examples."""

from __future__ import annotations

from abc import ABC, abstractmethod
from collections.abc import Callable, Iterator, Mapping
from functools import cached_property
from typing import Any, Protocol, TypeVar

import numpy as np

from tokenloom.arrays import Array
from tokenloom.errors import Finding, UsageError
from tokenloom.examples import Examples, Objective
from tokenloom.fitting import FitRule
from tokenloom.log import Log
from tokenloom.options import Options
from tokenloom.reading.chunk import Chunk
from tokenloom.records.decoding import Decoder
from tokenloom.records.types import Record
from tokenloom.tokenizers.base import Tokenizer

RULES_VERSION = 2
"""Raise this when any input would get other ids, labels or findings, so that shards are redone."""


T = TypeVar("T")


class Records(Protocol):
    """The sound records of a chunk."""

    @property
    def lines(self) -> Array: ...

    @property
    def hashes(self) -> Array: ...

    @property
    def identities(self) -> Array: ...

    def __len__(self) -> int: ...

    def __iter__(self) -> Iterator[Record]: ...


class RecordList(list[Record]):
    @classmethod
    def read(cls, decoder: Decoder, chunk: Chunk, log: Log) -> RecordList:
        return cls(decoder.resolved(chunk, log))

    @cached_property
    def lines(self) -> Array:
        return np.array([record.line for record in self], np.int64)

    @cached_property
    def hashes(self) -> Array:
        return np.array([record.hash() for record in self], np.uint64)

    @cached_property
    def identities(self) -> Array:
        return np.array([record.identity() for record in self], np.uint64)


class Passes(Protocol):
    """The whole input, for a task that must see it before it can encode any of it."""

    decoder: Decoder
    first: Chunk

    def look(self, title: str, function: Callable[[Decoder, Chunk], T]) -> Iterator[T]:
        """What `function`, run by the workers, finds in each chunk."""

    def rewrite(self, title: str, function: Callable[[Decoder, Chunk], Chunk]) -> None:
        """Put what `function` makes of each chunk in its place."""


class Task(ABC):
    """Made once in each process. The constructor refuses options that cannot work."""

    objective: Objective = "next-token"
    label_names: list[str] | None = None
    context: Mapping[str, list[str] | None] = {}
    """The columns kept as conditions, each with the names of its codes unless it holds numbers."""
    fit: FitRule = "whole"
    batching = "pad"
    names_unknown_tokens = False
    """Whether it reports, by itself, what the vocabulary lacks."""

    def __init__(self, tokenizer: Tokenizer, options: Options) -> None:
        self.tokenizer = tokenizer
        self.options = options

    @abstractmethod
    def encode(self, records: Any, log: Log) -> Examples:
        """The records' examples, in order. A record that gives none is rejected in `log`."""

    @property
    def assets(self) -> dict[str, bytes]:
        """Files, beyond the tokenizer's, that decide the examples. The store keeps them."""
        return {}

    def digests(self, examples: Examples, hashes: Array) -> Array | None:
        """A hash of each example, from its record's, if that is quicker than reading it whole."""
        return None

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
