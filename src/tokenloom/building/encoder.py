"""An encoder: the way from one task's records to examples."""

from __future__ import annotations

from abc import ABC, abstractmethod
from collections.abc import Iterator, Mapping, Sequence
from functools import cached_property
from typing import Any, Protocol

import numpy as np

from tokenloom.core.arrays import Array
from tokenloom.core.errors import Finding, UsageError
from tokenloom.core.examples import Examples
from tokenloom.core.log import Log
from tokenloom.core.options import Options
from tokenloom.core.overflow import FitRule
from tokenloom.core.records import Record
from tokenloom.core.schema import Field
from tokenloom.reading.chunk import Chunk
from tokenloom.records.decoding import Decoder
from tokenloom.tokenizers.base import Tokenizer

RULES_VERSION = 5
"""Raise this when any input would get other ids, labels or findings, so that shards are redone."""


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
    @cached_property
    def lines(self) -> Array:
        return np.array([record.line for record in self], np.int64)

    @cached_property
    def hashes(self) -> Array:
        return np.array([record.hash() for record in self], np.uint64)

    @cached_property
    def identities(self) -> Array:
        return np.array([record.identity() for record in self], np.uint64)


def read_records(decoder: Decoder, chunk: Chunk, log: Log) -> RecordList:
    return RecordList(decoder.resolved(chunk, log))


class Encoder(ABC):
    """Made once in each process. The constructor refuses options that cannot work."""

    fields: Sequence[Field] = ()
    """The columns that `encode` gives."""
    objective = "next-token"
    """The name of the store's default objective."""
    label_names: list[str] | None = None
    """The name of each label, where labels are classes and not ids."""
    template: str | None = None
    """A checksum of the template that renders its examples, so that a mixture of two is seen."""
    context: Mapping[str, list[str] | None] = {}
    """The columns kept as conditions, each with the names of its codes unless it holds numbers."""
    fit: FitRule = "whole"
    """What remains of an example that is too long."""
    batching = "pad"
    """The loader's default."""
    names_unknown_tokens = False
    """Whether it reports, by itself, what the vocabulary lacks."""
    inner: Encoder | None = None
    """The encoder that it has do its work, if any."""

    def __init__(self, tokenizer: Tokenizer, options: Options) -> None:
        self.tokenizer = tokenizer
        self.options = options

    @abstractmethod
    def encode(self, records: Any, log: Log) -> Examples:
        """Make the examples of some records.

        Args:
            records: Those of one shard. For a built-in task, `record.line` also says which of the
                shard's files it is in, so give that to the log, and keep it out of messages.
            log: Where to reject a record that gives no example.

        Returns:
            The examples, in the records' order, with a column for each field.
        """

    def expect(self, size: float) -> None:
        """Load all that about `size` bytes of input will need. It may be called again."""
        self.tokenizer.expect(size)
        if self.inner:
            self.inner.expect(size)

    def slowness(self) -> list[str]:
        """Why it takes a slow path, if it does, and what would cure that."""
        if self.inner:
            return self.inner.slowness()
        return [reason] if (reason := self.tokenizer.slowness()) else []

    @property
    def assets(self) -> dict[str, bytes]:
        """Files, beyond the tokenizer's, that decide the examples. The store keeps them."""
        return self.inner.assets if self.inner else {}

    def digests(self, examples: Examples, hashes: Array) -> Array | None:
        """A hash of each example, from its record's, if that is quicker than reading it whole."""
        return None

    def room(self) -> int:
        """How many tokens fit between the tokenizer's own, in a task that cuts its own windows."""
        limit = self.options["max_length"] or self.tokenizer.max_length or 2**31
        if (room := limit - sum(map(len, self.tokenizer.frame))) < 1:
            raise UsageError(
                f"max_length={limit} leaves no room beside the tokenizer's own tokens."
            )
        return room

    def review(self, tally: Finding, counts: Mapping[str, int]) -> Finding:
        """A last word on one of the task's tallies, once the whole build's counts are known."""
        return tally
