"""What a user calls a source, cut into chunks."""

from __future__ import annotations

import dataclasses
import json
import os
from collections import defaultdict
from collections.abc import Iterable, Iterator, Mapping
from dataclasses import dataclass
from functools import cached_property
from typing import Any, NamedTuple, TypeAlias

import msgspec

from tokenloom.core import limits
from tokenloom.core.errors import BadRecord, Finding, UsageError, quote
from tokenloom.core.options import Options
from tokenloom.core.rows import NUMBER_KEYS
from tokenloom.core.spec import Container
from tokenloom.reading.chunk import Chunk, ChunkKind, Entry, Header, LineCuts, gather, with_remarks
from tokenloom.reading.containers import InputFile, containers, is_binary
from tokenloom.reading.encodings import as_utf8, utf8_origin
from tokenloom.reading.hub import load_dataset, names_dataset
from tokenloom.reading.paths import find_files
from tokenloom.reading.raw import Location
from tokenloom.reading.remote import is_url
from tokenloom.reading.streams import can_reread, file_size, open_stream
from tokenloom.reading.whole_files import WholeInput

Source: TypeAlias = "str | os.PathLike[str] | Iterable[Any]"


class LineLayout(NamedTuple):
    """A file of one record a line that can be read from any byte. See `utf8_origin`."""

    kind: ChunkKind
    header: Header | None
    origin: int
    is_guessed: bool


class Shape(NamedTuple):
    """A file's container, and what that has said of it. See `InputFile`."""

    container: str
    records_are: str | None
    heading: tuple[object, ...]


@dataclass
class FileInput(WholeInput):
    companion: str | None = None
    """Another file that belongs to this one as a whole, which is then a single chunk."""
    location: Location | None = None
    part: int | None = None
    is_packed: bool = False
    """Whether it has turned out to be compressed or binary, and so larger than its size."""

    @cached_property
    def can_reread(self) -> bool:
        return bool(self.location) or can_reread(self.name)

    def layout(self, options: Options) -> LineLayout | list[int] | None:
        """How it can be read in parts, if it can: by lines, or by runs of these many bytes."""
        with open_stream(self.name, ahead=1 << 16) as stream:
            if stream.is_compressed or not stream.reader.seekable():
                return None
            file = InputFile(self.name, stream.reader, options, options["shard_bytes"], _ignore)
            if file.head.startswith(b"PAR1") and is_binary(file.head):
                from tokenloom.reading.containers.tables import part_sizes

                return part_sizes(file)
            as_it_is = utf8_origin(file.head, options["encoding"])
            cuts = _container_for(file).cut(file)
            if as_it_is and isinstance(cuts, LineCuts) and cuts.line == 1:
                origin, is_guessed = as_it_is
                return LineLayout(cuts.kind, cuts.header, origin, is_guessed)
        return None

    def shape(self, options: Options) -> Shape:
        with open_stream(self.name) as stream:
            file = InputFile(self.name, stream.reader, options, 1 << 12, _ignore)
            cuts = (container := _container_for(file)).cut(file)
            if isinstance(cuts, LineCuts):
                return Shape(container.name, "rows", file.heading)
            next(cuts, None)
            return Shape(container.name, file.records_are, file.heading)

    def _read(self, options: Options) -> Iterator[Chunk]:
        size = 4 * limits.RECORD_BYTES if self.companion else options["shard_bytes"]
        remarks: list[Finding] = []
        ahead = None if self.part is None else 1 << 20
        with open_stream(self.location or self.name, ahead) as stream:
            file = InputFile(
                self.name, stream.reader, options, size, remarks.append, part=self.part
            )
            self.is_packed = stream.is_compressed or is_binary(file.head)
            for chunk in with_remarks(_container_for(file).cut(file), remarks):
                self.consumed, self.format = stream.consumed(), file.format
                yield (
                    dataclasses.replace(chunk, companion=self.companion)
                    if self.companion
                    else chunk
                )


def _ignore(finding: Finding) -> None:
    pass


def _container_for(file: InputFile) -> Container:
    """Unless it is binary, the file is UTF-8 from here on."""
    known = containers()
    if found := next((each for each in known if each.binary and each.recognises(file)), None):
        return found
    file.reader = as_utf8(file.name, file.reader, file.options["encoding"], file.tell)
    return next(each for each in known if not each.binary and each.recognises(file))


@dataclass
class ObjectInput:
    """Records that are already in Python: an iterable of dicts, or a `datasets.Dataset`."""

    rows: Iterable[Any]
    name: str = "<iterable>"
    size: int = 0
    consumed: int = 0
    format: str = "Python objects"

    @property
    def can_reread(self) -> bool:
        return isinstance(self.rows, list | tuple) or _is_dataset(self.rows)

    def chunks(self, options: Options) -> Iterator[Chunk]:
        rows: Any = self.rows
        if _is_dataset(rows) and rows.format["type"] != "custom":
            from tokenloom.reading.containers.tables import cut_batches

            tables = rows.with_format("arrow").iter(1024)
            notes = rows.features.arrow_schema.metadata
            batches = (
                b for table in tables for b in table.replace_schema_metadata(notes).to_batches()
            )
            return cut_batches(self.name, batches, options["shard_bytes"])
        return gather(self.name, map(_as_entry, enumerate(rows, 1)), options["shard_bytes"])


Input: TypeAlias = WholeInput | ObjectInput


def resolve(source: Source) -> list[Input]:
    """The inputs of a source, in order. Nothing is read yet."""
    if isinstance(source, str) and names_dataset(source):
        return [ObjectInput(load_dataset(source), source, format="a data set")]
    if isinstance(source, str | os.PathLike):
        return [FileInput(name, file_size(name)) for name in find_files(os.fspath(source))]
    if isinstance(source, Mapping) or not isinstance(source, Iterable):
        raise UsageError(
            "A source is a path, a list of paths, an iterable of dicts or one `datasets.Dataset`, "
            f"not {quote(source)}."
        )
    if isinstance(source, list | tuple) and source and all(map(_is_source, source)):
        return [found for part in source for found in resolve(part)]
    return [ObjectInput(source, "<dataset>" if _is_dataset(source) else "<iterable>")]


def repeated_files(inputs: Iterable[Input]) -> Iterator[Finding]:
    """A warning for each file that is among the inputs more than once."""
    names = defaultdict(list)
    for name in (each.name for each in inputs if isinstance(each, FileInput)):
        names[name if is_url(name) else os.path.abspath(name)].append(name)
    for first, *others in names.values():
        if others:
            message = (
                f"the file is given {len(others) + 1} times, so its records repeat\n"
                "Name it once. To give it more weight, mix stores in the loader."
            )
            yield Finding("warning", "repeated-file", first, None, message)


def _is_source(value: object) -> bool:
    return isinstance(value, str | os.PathLike) or _is_dataset(value)


def _is_dataset(value: object) -> bool:
    kinds = type(value).__mro__
    return any(
        (kind.__module__, kind.__name__) == ("datasets.arrow_dataset", "Dataset") for kind in kinds
    )


_NULL_NUMBERS = [f'"{key}":null'.encode() for key in NUMBER_KEYS]


def _as_entry(numbered: tuple[int, Any]) -> Entry:
    number, row = numbered
    try:
        line = msgspec.json.encode(row, enc_hook=_plain)
        # msgspec writes NaN as null.
        if b":null" in line and any(each in line for each in _NULL_NUMBERS):
            line = json.dumps(msgspec.to_builtins(row, enc_hook=_plain, str_keys=True)).encode()
        return number, line
    except (TypeError, ValueError, RecursionError) as error:
        return number, BadRecord(
            "invalid-json", "the record cannot be written as JSON", f"{error}."
        )


def _plain(value: Any) -> Any:
    if isinstance(value, Mapping):
        return dict(value)
    if hasattr(value, "tolist"):
        return value.tolist()
    raise TypeError(f"It holds a value of type {type(value).__name__}")
