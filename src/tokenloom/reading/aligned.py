"""Line-aligned files: a source text in one, and its translation on the same line of the other."""

from __future__ import annotations

from collections.abc import Callable, Iterator
from dataclasses import dataclass
from itertools import zip_longest

import msgspec

from tokenloom.errors import BadRecord, DataError, Finding, TokenloomError, UsageError, plural
from tokenloom.options import Options
from tokenloom.reading.chunk import Chunk, Entry, gather, with_remarks
from tokenloom.reading.encodings import as_utf8
from tokenloom.reading.rows import decode_text
from tokenloom.reading.streams import lines_in, open_stream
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
        remarks: list[Finding] = []
        entries = self._entries(options, remarks.append)
        try:
            yield from with_remarks(gather(self.name, entries, options.shard_bytes), remarks)
        except TokenloomError:
            raise
        except Exception as error:  # Every codec has errors of its own.
            message = f"it, or {self.target}, cannot be read to its end\n{str(error).rstrip('.')}."
            raise DataError.at(self.name, "unreadable-file", message) from None

    def _entries(self, options: Options, tell: Callable[[Finding], None]) -> Iterator[Entry]:
        counts, questions, seed = [0, 0], _questions(options, tell), options.seed
        with open_stream(self.name) as source, open_stream(self.target) as target:
            sides = (
                lines_in(as_utf8(name, stream.reader, options.encoding, tell))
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


def _questions(options: Options, tell: Callable[[Finding], None]) -> list[str]:
    if (path := options.questions) is None:
        return []
    try:
        with open_stream(path) as stream:
            reader = as_utf8(path, stream.reader, options.encoding, tell)
            lines = [decode_text(line).strip() for line in lines_in(reader)]
    except (OSError, ValueError, BadRecord) as error:
        raise UsageError(f"Cannot read the questions in {path}: {error}") from None
    if not any(lines):
        raise UsageError(f"There is no question in {path}.")
    return list(filter(None, lines))
