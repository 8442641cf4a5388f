"""Line-aligned files: a source text in one, and its translation on the same line of the other."""

from __future__ import annotations

from collections.abc import Iterator
from dataclasses import dataclass
from itertools import zip_longest

import msgspec

from tokenloom.errors import BadRecord, DataError, UsageError, plural
from tokenloom.options import Options
from tokenloom.reading.chunk import Chunk, Entry, gather
from tokenloom.reading.rows import decode_text
from tokenloom.reading.streams import as_utf8, open_stream
from tokenloom.shuffling import key_of


@dataclass
class AlignedInput:
    name: str
    target: str
    size: int
    consumed: int = 0
    format: str = "aligned text files"
    can_reread: bool = False

    def chunks(self, options: Options) -> Iterator[Chunk]:
        return gather(
            self.name,
            self._entries(_questions(options.questions), options.seed),
            options.shard_bytes,
        )

    def _entries(self, questions: list[str], seed: int) -> Iterator[Entry]:
        counts = [0, 0]
        with open_stream(self.name) as source, open_stream(self.target) as target:
            for pair in zip_longest(as_utf8(source.reader), as_utf8(target.reader)):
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
    lines: tuple[bytes, bytes], number: int, questions: list[str], seed: int
) -> bytes | BadRecord:
    try:
        source, target = (decode_text(line).strip() for line in lines)
    except BadRecord as reason:
        return reason
    question = (
        questions[key_of("question", seed, number, source) % len(questions)] if questions else ""
    )
    return msgspec.json.encode({"source_text": source, "target_text": target, "question": question})


def _questions(path: str | None) -> list[str]:
    if path is None:
        return []
    try:
        with open_stream(path) as stream:
            lines = [decode_text(line).strip() for line in as_utf8(stream.reader)]
    except (OSError, BadRecord) as error:
        raise UsageError(f"Cannot read the questions in {path}: {error}") from None
    if not any(lines):
        raise UsageError(f"There is no question in {path}.")
    return list(filter(None, lines))
