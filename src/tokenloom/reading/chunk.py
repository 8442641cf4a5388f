"""A chunk: consecutive records of one file, in a form that any process can read by itself."""

from __future__ import annotations

from collections.abc import Iterable, Iterator
from dataclasses import dataclass
from typing import IO, Any, Literal, TypeAlias

import numpy as np

from tokenloom.errors import BadRecord
from tokenloom.reading.streams import MAX_RECORD_BYTES, skip_line

Kind = Literal["json", "text", "table"]
Entry: TypeAlias = tuple[int, bytes | BadRecord]
"""A record's line, and the record as one line of JSON or the reason that it cannot be read."""


@dataclass(frozen=True)
class Chunk:
    """`data` is JSON Lines, lines of text, or an Arrow stream. Its row 0 is at `first_line`."""

    file: str
    kind: Kind
    first_line: int
    data: bytes
    unreadable: tuple[tuple[int, BadRecord], ...] = ()
    sample: tuple[int, ...] | None = None
    """Under `--limit`, which of its sound records were drawn."""
    tar: str | None = None
    """The tar shard that holds its audio, if it is a whole manifest."""
    resolved: tuple[Any, ...] | None = None
    """For each sound record that refers to other files: itself with what they say, or why not."""


def too_large() -> BadRecord:
    return BadRecord(
        "record-too-large",
        f"the record is larger than {MAX_RECORD_BYTES >> 20} MiB",
        "Split it, or check that the file has line ends.",
    )


def cut_lines(file: str, kind: Kind, reader: IO[bytes], size: int) -> Iterator[Chunk]:
    """Cut a file of one record a line at the first line end after every `size` bytes."""
    line = 1
    while data := reader.read(size):
        rest = b"" if data.endswith(b"\n") else reader.readline(MAX_RECORD_BYTES)
        lines = int(np.count_nonzero(np.frombuffer(data, np.uint8) == ord("\n")))
        if len(rest) == MAX_RECORD_BYTES and not rest.endswith(b"\n"):
            skip_line(reader)
            whole = data[: data.rfind(b"\n") + 1]
            yield Chunk(file, kind, line, whole, ((line + lines, too_large()),))
        else:
            yield Chunk(file, kind, line, data + rest)
        line += lines + bool(rest)


def gather(file: str, entries: Iterable[Entry], size: int) -> Iterator[Chunk]:
    """Lay records out as JSON Lines, with blank lines between them so that each keeps its line."""
    parts: list[bytes] = []
    unreadable: list[tuple[int, BadRecord]] = []
    first = last = held = 0
    for line, entry in entries:
        if held and (held >= size or (line <= last and isinstance(entry, bytes))):
            yield Chunk(file, "json", first, b"".join(parts), tuple(unreadable))
            parts, unreadable, held = [], [], 0
        if not held:
            first = last = line
        if isinstance(entry, BadRecord):
            unreadable.append((line, entry))
            held += len(entry.message) + 1
        else:
            parts += [b"\n" * (line - last), entry]
            held += len(entry) + 1
            last = line
    if held:
        yield Chunk(file, "json", first, b"".join(parts), tuple(unreadable))
