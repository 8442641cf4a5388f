"""A split: what a worker is given to read, in place of the records themselves.

It gives the chunks of one or more shards, which are those that reading the input from its start
would give. So the result does not depend on who reads.
"""

from __future__ import annotations

from collections.abc import Iterator
from dataclasses import dataclass, replace
from typing import NamedTuple, TypeAlias

from xxhash import xxh3_128_digest

from tokenloom.core.options import Options
from tokenloom.reading.chunk import Chunk, ChunkKind, Header, LineCuts, count_lines
from tokenloom.reading.containers import is_binary
from tokenloom.reading.encodings import first_beyond_ascii
from tokenloom.reading.failures import Unreadable, changed_input
from tokenloom.reading.raw import Location, open_raw
from tokenloom.reading.sources import FileInput
from tokenloom.reading.streams import buffered, is_compressed


@dataclass(frozen=True)
class Held:
    """One shard's chunks, which have been read already. `size` is their share of the input."""

    chunks: list[Chunk]
    size: int = 0
    count = 1

    @property
    def name(self) -> str:
        return self.chunks[0].file

    def is_here(self) -> bool:
        return True

    def shards(self, options: Options) -> Iterator[list[Chunk]]:
        yield self.chunks


@dataclass(frozen=True)
class Files:
    """Whole files, or a `part` of one, that give `count` shards. `shared` ones give few."""

    locations: tuple[Location, ...]
    size: int
    shared: bool = False
    part: int | None = None
    count: int = 0

    @property
    def name(self) -> str:
        return self.locations[0].name

    def is_here(self) -> bool:
        return all(each.is_here() for each in self.locations)

    def shards(self, options: Options) -> Iterator[list[Chunk]]:
        held: list[Chunk] = []
        unpacked, given = 0, 0
        for location in self.locations:
            file = FileInput(location.name, location.size, location=location, part=self.part)
            for chunk in file.chunks(options):
                if held and (not self.shared or unpacked >= options["shard_bytes"]):
                    yield held
                    held, unpacked, given = [], 0, given + 1
                held.append(chunk)
                # The other files were grouped by their true sizes.
                unpacked += len(chunk.data) * file.is_packed
        if held or (self.shared and not given):
            yield held or [Chunk(self.name, "json", 1, b"")]

    def measure(self, options: Options) -> int | None:
        """The count of shards. None if there is a failure, which only the whole file can place."""
        if self.shared and not any(map(_is_packed, self.locations)):
            return 1
        count = 0
        for chunks in self.shards(options):
            if self.part is not None and chunks[0].failure:
                return None
            count += 1
        return count


def _is_packed(location: Location) -> bool:
    try:
        with open_raw(location) as file:
            head = file.read(16) or b""
    except Unreadable:
        return True
    return is_compressed(head) or is_binary(head)


class Measured(NamedTuple):
    start: int
    length: int
    lines: int
    checksum: bytes
    beyond_ascii: int | None
    """Where in the file it stops being ASCII."""


@dataclass(frozen=True)
class Lines:
    """The lines that start within `size` bytes from `start`, in text that begins at `origin`.

    Once it is measured, `start` is that of a line, whose number is `first_line`. Whatever is
    added to the file after that is past its `end`.
    """

    location: Location
    kind: ChunkKind
    header: Header | None
    origin: int
    start: int
    size: int
    first_line: int = 1
    end: int = 0
    checksum: bytes = b""
    count = 1

    @property
    def name(self) -> str:
        return self.location.name

    def is_here(self) -> bool:
        return self.location.is_here()

    def shards(self, options: Options) -> Iterator[list[Chunk]]:
        name = self.name
        try:
            chunk = self._chunk_from(self.start, options)
        except Unreadable as failure:
            found = failure.finding(name, self.first_line)
            chunk = Chunk(name, "json", self.first_line, b"", failure=found)
        if chunk and not chunk.failure:
            chunk = replace(chunk, data=chunk.data[: self.end - self.start])
        if not chunk or not (chunk.failure or xxh3_128_digest(chunk.data) == self.checksum):
            raise changed_input(name)
        yield [chunk]

    def as_measured(self, found: Measured, first_line: int) -> Lines:
        start, end = found.start, found.start + found.length
        return replace(self, start=start, end=end, first_line=first_line, checksum=found.checksum)

    def measure(self, options: Options) -> Measured | None:
        """None if there is a failure. `length` is 0 if no line starts here."""
        try:
            start = self._first_line_start()
            if start is None or not (chunk := self._chunk_from(start, options)):
                return Measured(self.start, 0, 0, b"", None)
        except Unreadable:
            return None
        if chunk.unreadable:  # A line that is left out may yet decide the encoding.
            return None
        data = chunk.data
        at = first_beyond_ascii(data)
        beyond = None if at is None else start + at
        return Measured(start, len(data), count_lines(data), xxh3_128_digest(data), beyond)

    def _first_line_start(self) -> int | None:
        if self.start == self.origin:
            return self.start
        with buffered(open_raw(self.location, ahead=1 << 16)) as reader:
            reader.seek(self.start - 1)
            ended = reader.readline(self.size).endswith(b"\n")
            return reader.tell() if ended else None

    def _chunk_from(self, start: int, options: Options) -> Chunk | None:
        with buffered(open_raw(self.location, ahead=1 << 16)) as reader:
            reader.seek(start)
            cuts = LineCuts(
                self.name,
                self.kind,
                reader,
                options["shard_bytes"],
                self.first_line,
                self.header,
                start - self.origin,
            )
            return next(cuts, None)


Split: TypeAlias = Held | Files | Lines
