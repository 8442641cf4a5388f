"""A worker's part in a pass: read a split, see that it has not changed, and work on each shard."""

from __future__ import annotations

import dataclasses
from collections.abc import Callable, Iterable, Iterator
from dataclasses import dataclass
from itertools import zip_longest
from typing import Any, NamedTuple, TypeAlias, TypeVar

from tokenloom.core.options import Options
from tokenloom.reading.chunk import Chunk
from tokenloom.reading.failures import changed_input
from tokenloom.reading.splits import Held, Split
from tokenloom.records.decoding import Decoder

T = TypeVar("T")
ShardWork: TypeAlias = Callable[[list[Chunk], int], T]
"""Is given a shard's chunks and its number."""


class Signature(NamedTuple):
    file: str
    digest: bytes
    answers: bytes | None = None
    """The digest with what the files that its records name have said, if they were asked."""


@dataclass(frozen=True)
class Assignment:
    """
    Attributes:
        split: What to read.
        first: The number of its first shard.
        options: Those with which files are read.
        resolver: Asks the files that records name, if the task has such.
        signs: Whether a later pass will want the chunks' signatures.
        expected: For each shard, the signatures from an earlier pass, if there was one.
        marks: For each shard and chunk, what earlier passes have chosen among its records.
    """

    split: Split
    first: int
    options: Options
    resolver: Decoder | None
    signs: bool
    expected: list[list[Signature]] | None
    marks: list[list[dict[str, Any]]]

    def counted(self, shards: Iterable[T]) -> Iterator[tuple[int, T]]:
        """Its shards with their places, provided that they are as many as were measured."""
        for place, shard in zip_longest(range(self.split.count), shards):
            if place is None or shard is None:
                raise changed_input(self.split.name)
            yield place, shard

    def each_held(self, shards: Iterable[Held]) -> Iterator[Assignment]:
        for place, held in self.counted(shards):
            own = slice(place, place + 1)
            expected = self.expected and self.expected[own]
            yield dataclasses.replace(
                self, split=held, first=self.first + place, expected=expected, marks=self.marks[own]
            )


def carry_out(work: ShardWork[T], assignment: Assignment) -> list[tuple[list[Signature], T]] | None:
    """Each shard's signatures and result. None if this process does not see the split's files."""
    if not assignment.split.is_here():
        return None
    results = []
    for place, chunks in assignment.counted(assignment.split.shards(assignment.options)):
        expected = None if assignment.expected is None else assignment.expected[place]
        signatures = []
        if assignment.signs or expected is not None:
            signatures = [Signature(chunk.file, chunk.digest()) for chunk in chunks]
        _compare(chunks, signatures, expected)  # First its own bytes.
        if (decoder := assignment.resolver) and (resolve := decoder.spec.resolve):
            chunks = [decoder.resolve(chunk, resolve) for chunk in chunks]
            pairs = zip(signatures, chunks, strict=False)
            signatures = [own._replace(answers=chunk.digest()) for own, chunk in pairs]
            _compare(chunks, signatures, expected)  # Then the files that its records name.
        if expected is not None:
            marked = zip(chunks, assignment.marks[place], strict=True)
            chunks = [dataclasses.replace(chunk, **marks) for chunk, marks in marked]
        results.append((signatures, work(chunks, assignment.first + place)))
    return results


def _compare(chunks: list[Chunk], found: list[Signature], expected: list[Signature] | None) -> None:
    if expected is None:
        return
    for chunk, now, before in zip_longest(chunks, found, expected):
        if now is None:
            raise changed_input(before.file)
        is_same = before and (before.file, before.digest) == (now.file, now.digest)
        if not is_same or (now.answers and before.answers not in (None, now.answers)):
            chunk.raise_failure()
            # Either this file has gained a chunk, or the expected one has lost or changed one.
            has_gained = not before or (chunk.file != before.file and chunk.first_line > 1)
            raise changed_input(chunk.file if has_gained else before.file)
