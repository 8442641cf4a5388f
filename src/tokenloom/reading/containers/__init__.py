"""The kinds of file that any task's records can come in, one a module.

A kind that only one task has is declared in that task's spec.
"""

from __future__ import annotations

import io
import posixpath
from collections.abc import Callable, Iterable, Iterator
from dataclasses import dataclass
from functools import cached_property, lru_cache
from typing import Any, Literal

from tokenloom.core import registry
from tokenloom.core.errors import Finding
from tokenloom.core.options import Options
from tokenloom.core.spec import Container, Lazy
from tokenloom.reading.chunk import Chunk, Entry, gather

_COMPRESSED = {".gz", ".gzip", ".zst", ".zstd", ".bz2", ".xz"}
_MAGIC = {
    "parquet": (b"PAR1\x15",),
    "xlsx": (b"PK\x03\x04",),
    "arrow": (b"ARROW1\0", b"\xff\xff\xff\xff"),
}
_ANY_MAGIC = tuple(mark for marks in _MAGIC.values() for mark in marks)
_GENERIC_EXTENSIONS = ".txt", ".text"


@dataclass
class InputFile:
    """An open file, decompressed, as a container gets it.

    Attributes:
        name: Its path or URL.
        reader: Its bytes. A container that is not `binary` gets them as UTF-8.
        options: The build's.
        size: About how many bytes to put in a chunk.
        tell: Takes a finding about how the file is being read.
        format: What it turned out to be, in words.
        records_are: Set if each record is some whole lines, which can be copied as they are:
            "rows" that go on until the next, or "paragraphs" between blank lines.
        heading: What another file must share with it, for their rows to go under one header.
        part: Which run of a Parquet file's row groups to read, if not all.
    """

    name: str
    reader: io.BufferedReader[Any]
    options: Options
    size: int
    tell: Callable[[Finding], None]
    format: str = ""
    part: int | None = None
    records_are: Literal["rows", "paragraphs"] | None = None
    heading: tuple[object, ...] = ()

    @property
    def head(self) -> bytes:
        """Its first 64 kB or so."""
        return self.reader.peek()

    @cached_property
    def named(self) -> str | None:
        """The container that its extension names. That of plain text may hold anything."""
        if extension_of(self.name) in _GENERIC_EXTENSIONS:
            return None
        return found.name if (found := container_of(self.name)) else None

    def gathered(self, entries: Iterable[Entry]) -> Iterator[Chunk]:
        """Chunks of records that a container has written as JSON, each with its line."""
        return gather(self.name, entries, self.size)


def is_binary(head: bytes) -> bool:
    return head.startswith(_ANY_MAGIC)


def _binary(name: str, extensions: tuple[str, ...], cut: str, **more: Any) -> Container:
    def recognises(file: InputFile) -> bool:
        return file.head.startswith(_MAGIC[name]) if is_binary(file.head) else file.named == name

    return Container(name, extensions, recognises, Lazy(f"{__name__}.{cut}"), binary=True, **more)


def _textual(name: str, extensions: tuple[str, ...], module: str, priority: int) -> Container:
    recognises, cut = (Lazy(f"{__name__}.{module}:{verb}_{name}") for verb in ("is", "cut"))
    return Container(name, extensions, recognises, cut, priority)


GENERAL = (
    _binary("parquet", (".parquet", ".pq"), "tables:cut_table"),
    _binary("arrow", (".arrow", ".feather"), "tables:cut_table"),
    _binary("xlsx", (".xlsx",), "workbooks:cut_workbook", only_alone=True),
    _textual("json", (".jsonl", ".ndjson", ".json"), "json_files", 10),
    _textual("tsv", (".tsv",), "delimited", 30),
    _textual("csv", (".csv",), "delimited", 31),
)


def containers() -> list[Container]:
    """In the order in which they are asked."""
    return _ranked(_of_tasks())[0]


def by_extension() -> dict[str, Container]:
    return _ranked(_of_tasks())[1]


def _of_tasks() -> tuple[Container, ...]:
    return tuple([each for spec in registry.specs().values() for each in spec.containers])


@lru_cache(1)
def _ranked(own: tuple[Container, ...]) -> tuple[list[Container], dict[str, Container]]:
    ranked = sorted([*GENERAL, *own], key=lambda each: each.priority)
    return ranked, {extension: each for each in ranked[::-1] for extension in each.extensions}


def extension_of(path: str) -> str:
    """In lower case, and from under that of any compression."""
    stem, extension = posixpath.splitext(path.lower())
    return posixpath.splitext(stem)[1] if extension in _COMPRESSED else extension


def container_of(path: str) -> Container | None:
    """What the file's name says that it holds."""
    return by_extension().get(extension_of(path))
