"""Line-aligned files: a source text in one, and its translation on the same line of the other."""

from __future__ import annotations

from collections.abc import Callable, Iterator
from dataclasses import dataclass
from itertools import zip_longest
from typing import Any

import msgspec

from tokenloom.core.errors import BadRecord, DataError, Finding, UsageError, plural
from tokenloom.core.shuffling import key_of
from tokenloom.reading.chunk import Chunk, Entry, gather, with_remarks
from tokenloom.reading.encodings import as_utf8
from tokenloom.reading.failures import Unreadable
from tokenloom.reading.paths import find_files
from tokenloom.reading.rows import decode_text
from tokenloom.reading.sources import FileInput, Input
from tokenloom.reading.streams import can_reread, lines_in, open_stream
from tokenloom.reading.whole_files import WholeInput
from tokenloom.tasks.pairs import PairsOptions


def with_targets(inputs: list[Input], options: PairsOptions) -> list[Input]:
    if not options["target"]:
        return inputs
    if not all(isinstance(each, FileInput) for each in inputs):
        raise UsageError("target goes with sources that are files.")
    targets = [file for source in options["target"] for file in find_files(source)]
    if len(targets) != len(inputs):
        raise UsageError(
            f"There are {plural(len(inputs), 'source file')} and {len(targets)} target."
        )
    pairs = zip(inputs, targets, strict=True)
    return [AlignedInput(source.name, source.size, target) for source, target in pairs]


@dataclass
class AlignedInput(WholeInput):
    target: str

    @property
    def can_reread(self) -> bool:
        return all(map(can_reread, (self.name, self.target)))

    def _read(self, options: Any) -> Iterator[Chunk]:
        self.format = "aligned text files"
        remarks: list[Finding] = []
        entries = self._entries(options, remarks.append)
        try:
            yield from with_remarks(gather(self.name, entries, options["shard_bytes"]), remarks)
        except Unreadable as failure:
            raise type(failure)(f"In it or in {self.target}: {failure}", failure.advice) from None

    def _entries(self, options: PairsOptions, tell: Callable[[Finding], None]) -> Iterator[Entry]:
        counts, questions, seed = [0, 0], _questions(options, tell), options["seed"]
        with open_stream(self.name) as source, open_stream(self.target) as target:
            sides = (
                lines_in(as_utf8(name, stream.reader, options["encoding"], tell))
                for name, stream in ((self.name, source), (self.target, target))
            )
            for pair in zip_longest(*sides):
                counts = [
                    count + (side is not None) for count, side in zip(counts, pair, strict=True)
                ]
                if counts[0] == counts[1]:
                    self.consumed = source.consumed()
                    yield counts[0], _pair(pair, counts[0], questions, seed)
        # Not a bad record to skip: there is no telling from where the two are out of step.
        if counts[0] != counts[1]:
            message = (
                f"it has {plural(counts[0], 'line')}, but {self.target} has {counts[1]:,}\n"
                "Lines are paired in order, so every pair after the missing one would be wrong."
            )
            raise DataError.at(self.name, "unequal-lines", message)


def _pair(
    lines: tuple[bytes, ...], number: int, questions: list[str], seed: int
) -> bytes | BadRecord:
    try:
        source, target = (decode_text(line).strip() for line in lines)
    except BadRecord as reason:
        return reason
    question = (
        questions[key_of("question", seed, number, source) % len(questions)] if questions else ""
    )
    return msgspec.json.encode({"source_text": source, "target_text": target, "question": question})


def _questions(options: PairsOptions, tell: Callable[[Finding], None]) -> list[str]:
    if (path := options["questions"]) is None:
        return []
    try:
        with open_stream(path) as stream:
            reader = as_utf8(path, stream.reader, options["encoding"], tell)
            lines = [decode_text(line).strip() for line in lines_in(reader)]
    except (Unreadable, BadRecord) as error:
        raise UsageError(f"Cannot read the questions in {path}: {error}") from None
    if not any(lines):
        raise UsageError(f"There is no question in {path}.")
    return list(filter(None, lines))
