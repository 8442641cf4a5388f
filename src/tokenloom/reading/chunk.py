"""A chunk: consecutive records of one file, in a form that any process can read by itself."""

from __future__ import annotations

import dataclasses
from collections.abc import Iterable, Iterator
from dataclasses import dataclass
from functools import partial
from typing import IO, Any, Literal, TypeAlias

import numpy as np
from xxhash import xxh3_64_intdigest, xxh3_128

from tokenloom.core import limits
from tokenloom.core.errors import BadRecord, DataError, Finding
from tokenloom.core.log import UNREAD_FILES, Log
from tokenloom.reading.streams import skip_line

ChunkKind = Literal["json", "lines", "delimited", "table", "prepared"]
Entry: TypeAlias = tuple[int, bytes | BadRecord]
"""A record's line, and the record as one line of JSON or the reason that it cannot be read."""


@dataclass(frozen=True)
class Header:
    """How to read a table's lines. A `delimiter` of None is any whitespace.

    Without `quoted`, `#` starts a comment line, a row may stop short, and its last column takes
    the rest of the line. In a chunk of "lines", each whole line is the value of the one name.
    """

    names: tuple[str, ...]
    delimiter: str | None
    quoted: bool = True


@dataclass(frozen=True)
class Chunk:
    """`data` is lines of JSON, text or cells, or an Arrow stream. Its row 0 is at `first_line`."""

    file: str
    kind: ChunkKind
    first_line: int
    data: bytes
    unreadable: tuple[tuple[int, BadRecord], ...] = ()
    sample: tuple[int, ...] | None = None
    """Under `--limit`, which of its sound records were drawn."""
    companion: str | None = None
    """Another file that belongs to it, such as a manifest's tar. It is then a whole file."""
    resolved: tuple[Any, ...] | None = None
    """For each sound record that refers to other files: itself with what they say, or why not."""
    header: Header | None = None
    earlier: Log | None = None
    """In a chunk that a task has prepared: the account of the records that it was made from."""
    source: Chunk | None = None
    """And the chunk that held those."""
    repeats: tuple[int, ...] = ()
    """Under `--dedupe`, which of its records have come before."""
    remarks: tuple[Finding, ...] = ()
    """About how its file is being read."""
    is_all_text: bool = False
    """Whether its JSON was made from a table's cells, in which a number is text too."""
    failure: Finding | None = None
    """Why its file cannot be read beyond here. Then it holds no record."""

    def log(self) -> Log:
        log = Log(self.file, list(self.remarks))
        if self.failure:
            log.findings.append(self.failure)
            log.counts[UNREAD_FILES] += 1
        return log

    def raise_failure(self) -> None:
        if self.failure:
            raise DataError("", [self.failure])

    def checksum(self) -> int:
        """Of what its file holds here, wherever that file lies. 0 if that is nothing."""
        if self.source:
            return self.source.checksum()
        if not self.data:
            return 0
        seed = xxh3_64_intdigest(repr((self.first_line, self.header)).encode())
        return xxh3_64_intdigest(self.data, seed)

    def digest(self, prefix: str = "") -> bytes:
        """A hash of all that it is."""
        apart = {"data": b"", "source": self.source and self.source.checksum()}
        described = f"{prefix} {vars(self) | apart!r}"
        digest = xxh3_128(described.encode(errors="surrogatepass"))
        digest.update(self.data)
        return digest.digest()


def too_large() -> BadRecord:
    return BadRecord(
        "record-too-large",
        f"the record is larger than {limits.RECORD_BYTES >> 20} MiB",
        "Split it, or check that the file has line ends.",
    )


@dataclass
class LineCuts:
    """The chunks of a file of one record a line.

    Each ends with the line that reaches a multiple of `size` bytes. So a reader that starts at any
    `position`, with the `line` that is there, cuts as one that started at 0.
    """

    file: str
    kind: ChunkKind
    reader: IO[bytes]
    size: int
    line: int = 1
    header: Header | None = None
    position: int = 0

    def __iter__(self) -> LineCuts:
        return self

    def __next__(self) -> Chunk:
        if not (data := self.reader.read(self.size - self.position % self.size)):
            raise StopIteration
        rest = b"" if data.endswith(b"\n") else self.reader.readline(limits.RECORD_BYTES)
        first, lines = self.line, count_lines(data)
        self.line += lines + bool(rest)
        self.position += len(data) + len(rest)
        if len(rest) < limits.RECORD_BYTES or rest.endswith(b"\n"):
            return Chunk(self.file, self.kind, first, data + rest, header=self.header)
        self.position += skip_line(self.reader)
        whole, unreadable = data[: data.rfind(b"\n") + 1], ((first + lines, too_large()),)
        return Chunk(self.file, self.kind, first, whole, unreadable, header=self.header)


def count_lines(data: bytes) -> int:
    """The same as `data.count(b"\\n")`, several times as fast."""
    if len(data) < 1 << 14:
        return data.count(b"\n")
    letters, block = np.frombuffer(data, np.uint8), 1 << 17
    starts = range(0, len(letters), block)
    return int(sum(np.count_nonzero(letters[at : at + block] == ord("\n")) for at in starts))


def gather(
    file: str, entries: Iterable[Entry], size: int, *, is_all_text: bool = False
) -> Iterator[Chunk]:
    """Lay records out as JSON Lines, with blank lines between them so that each keeps its line."""
    chunk = partial(Chunk, file, "json", is_all_text=is_all_text)
    parts: list[bytes] = []
    unreadable: list[tuple[int, BadRecord]] = []
    first = last = held = 0
    for line, entry in entries:
        if held and (held >= size or (line <= last and isinstance(entry, bytes))):
            yield chunk(first, b"".join(parts), tuple(unreadable))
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
        yield chunk(first, b"".join(parts), tuple(unreadable))


def with_remarks(chunks: Iterable[Chunk], remarks: list[Finding]) -> Iterator[Chunk]:
    """Each chunk with whatever was added to `remarks` while it was being cut."""
    for chunk in chunks:
        yield dataclasses.replace(chunk, remarks=tuple(remarks)) if remarks else chunk
        remarks.clear()
