"""What a user calls a source, cut into chunks."""

from __future__ import annotations

import dataclasses
import io
import os
import re
from collections.abc import Callable, Iterable, Iterator, Mapping
from dataclasses import dataclass
from typing import Any, TypeAlias

import msgspec

from tokenloom import limits
from tokenloom.errors import BadRecord, Finding, UsageError, quote
from tokenloom.options import Options
from tokenloom.reading.aligned import AlignedInput
from tokenloom.reading.chunk import Chunk, Entry, cut_lines, gather, with_remarks
from tokenloom.reading.conll import find_layout, looks_like_conll, sentences
from tokenloom.reading.delimited import delimited_chunks, has_header
from tokenloom.reading.encodings import as_utf8
from tokenloom.reading.failures import Damaged
from tokenloom.reading.hub import load_dataset, names_dataset
from tokenloom.reading.json_values import is_json_lines, json_values
from tokenloom.reading.paths import Container, container_of, find_files
from tokenloom.reading.smi import smi_chunks
from tokenloom.reading.streams import can_reread, file_size, open_stream
from tokenloom.reading.text_units import paragraphs, whole_file
from tokenloom.reading.whole_files import WholeInput

Source: TypeAlias = "str | os.PathLike[str] | Iterable[Any]"

# IndicGLUE's files are one object, whose records are in this list.
_WRAPPER_KEY = "cloze_data"
_WRAPPER = re.compile(rb'(?<!\\)"%b"\s*:\s*(?=\[)' % _WRAPPER_KEY.encode(), re.IGNORECASE)


@dataclass
class FileInput(WholeInput):
    tar: str | None = None

    @property
    def can_reread(self) -> bool:
        return can_reread(self.name)

    def _read(self, options: Options) -> Iterator[Chunk]:
        with open_stream(self.name) as stream:
            remarks: list[Finding] = []
            for chunk in with_remarks(self._cut(stream.reader, options, remarks.append), remarks):
                self.consumed = stream.consumed()
                yield dataclasses.replace(chunk, tar=self.tar)

    def _cut(
        self, reader: io.BufferedReader[Any], options: Options, tell: Callable[[Finding], None]
    ) -> Iterator[Chunk]:
        # A manifest is matched with its tar as a whole.
        size = 4 * limits.RECORD_BYTES if self.tar else options.shard_bytes
        container = _sniff(self.name, reader.peek(8))
        if container in ("parquet", "arrow"):
            from tokenloom.reading.tables import table_chunks

            self.format = container.title()
            return table_chunks(self.name, reader, size)

        if container == "xlsx":
            from tokenloom.reading.workbooks import workbook_rows

            self.format = "a workbook"
            return gather(self.name, workbook_rows(self.name, reader, options, tell), size)

        reader = as_utf8(self.name, reader, options.encoding, tell)
        head = reader.peek()
        if container is None and options.text_unit == "line":
            container = _table_in(self.name, head, options)
        is_json = container == "json" or (container is None and _looks_like_json(head, options))
        if container == "smi" or (not (container or is_json) and options.task == "molecules"):
            self.format = "a SMILES file"
            return smi_chunks(self.name, reader, head, size)
        if container == "conll" or (
            not is_json and container != "csv" and _is_conll(head, options)
        ):
            self.format = "CoNLL"
            entries = sentences(reader, find_layout(head, options.columns or {}))
        elif container in ("csv", "tsv"):
            self.format = container.upper()
            return delimited_chunks(
                self.name, reader, ",;\t" if container == "csv" else "\t", options, tell
            )
        elif is_json:
            if wrapper := _WRAPPER.search(head):
                reader.read(wrapper.end())
            elif is_json_lines(head):
                self.format = "JSON Lines"
                return cut_lines(self.name, "json", reader, size)
            self.format, entries = "JSON", json_values(reader, one_array=bool(wrapper))
        else:
            if b"\0" in head[:1024]:
                raise Damaged("It is neither text, Parquet, Arrow nor .xlsx, plain or compressed")
            self.format = f"text, one document a {options.text_unit}"
            if options.text_unit == "line":
                return cut_lines(self.name, "text", reader, size)
            entries = (paragraphs if options.text_unit == "paragraph" else whole_file)(reader)
        return gather(self.name, entries, size)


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
            from tokenloom.reading.tables import cut_batches

            tables = rows.with_format("arrow").iter(1024)
            notes = rows.features.arrow_schema.metadata
            batches = (
                b for table in tables for b in table.replace_schema_metadata(notes).to_batches()
            )
            return cut_batches(self.name, batches, options.shard_bytes)
        rows = (inner for row in rows for inner in _unwrapped(row))
        return gather(self.name, map(_as_entry, enumerate(rows, 1)), options.shard_bytes)


Input: TypeAlias = FileInput | ObjectInput | AlignedInput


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


def _is_source(value: object) -> bool:
    return isinstance(value, str | os.PathLike) or _is_dataset(value)


def _is_dataset(value: object) -> bool:
    kinds = type(value).__mro__
    return any(
        (kind.__module__, kind.__name__) == ("datasets.arrow_dataset", "Dataset") for kind in kinds
    )


def _sniff(name: str, head: bytes) -> Container | None:
    if head.startswith(b"PAR1\x15"):
        return "parquet"
    if head.startswith(b"PK\x03\x04"):
        return "xlsx"
    if head.startswith((b"ARROW1\0", b"\xff\xff\xff\xff")):
        return "arrow"
    return None if (named := container_of(name)) == "text" else named


def _table_in(name: str, head: bytes, options: Options) -> Container | None:
    """A `.txt` file is a table only with tabs. A pipe has no name to say that it is text."""
    if has_header(head, "\t", options):
        return "tsv"
    unnamed = container_of(name) is None and not _looks_like_json(head, options)
    if unnamed and any(has_header(head, mark, options) for mark in ",;"):
        return "csv"
    return None


def _is_conll(head: bytes, options: Options) -> bool:
    if options.task == "tagging":
        return b"tokens" not in head.partition(b"\n")[0].lower().split(b"\t") or looks_like_conll(
            head
        )
    return options.task is None and looks_like_conll(head)


def _looks_like_json(head: bytes, options: Options) -> bool:
    if options.text_unit != "line":
        return False
    return b"".join(head[:256].split()).startswith((b'{"', b'[{"'))


def _unwrapped(row: Any) -> list[Any]:
    listed = row.get(_WRAPPER_KEY) if isinstance(row, Mapping) else None
    return listed if isinstance(listed, list) else [row]


def _as_entry(numbered: tuple[int, Any]) -> Entry:
    number, row = numbered
    try:
        return number, msgspec.json.encode(row, enc_hook=_plain)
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
