"""`write_records`: a view's records as its source has them, with all their columns.

The new file's name says its kind, which is the source's own, or JSON, which can hold any records.
"""

from __future__ import annotations

import os
import warnings
from collections.abc import Callable, Iterator
from contextlib import ExitStack, suppress
from itertools import groupby
from pathlib import Path
from typing import Any

import msgspec
import numpy as np
import pyarrow as pa

from tokenloom.building.destination import json_lines, output_file
from tokenloom.building.outcome import Outcome
from tokenloom.building.source_files import refuse_as_output
from tokenloom.core.errors import TokenloomWarning, UsageError, plural
from tokenloom.core.options import Options
from tokenloom.curation.chosen import Chosen, chosen_in_source
from tokenloom.curation.copying import copy_paragraphs, copy_rows, lines_of
from tokenloom.reading.containers import container_of, extension_of
from tokenloom.reading.rows import decode_row, raw_rows, with_times
from tokenloom.reading.sources import FileInput, Input, Shape
from tokenloom.store.files import local_path, replacing
from tokenloom.store.store import Store

_Files = Iterator[tuple[str, Shape, Chosen]]
"""Each file of the source, with its shape and its chunks."""
_TABLES = "parquet", "arrow"
_OF_OBJECTS = Shape("arrow", None, ())


def write_records(store: Store, out: str | os.PathLike[str]) -> Outcome:
    path = local_path(out)
    refuse_as_output(store, path)
    with chosen_in_source(store) as (stream, chosen):
        options = stream.reading.options
        shapes = {each.name: _shape_of(each, options) for each in stream.inputs}
        write = _writer_for(path, shapes)
        files = ((file, shapes[file], own) for file, own in _by_file(chosen))
        write(files, path, options, len(stream.inputs) == 1)
    written = len(store.group_offsets) - 1
    _warn_of_differences(store, path, list(shapes))
    counts = {"records": store.summary["records"], "rejected": 0, "filtered": 0, "written": written}
    return Outcome(counts, stream.detected, ())


def _shape_of(source: Input, options: Options) -> Shape:
    if isinstance(source, FileInput):
        return source.shape(options)
    return _OF_OBJECTS if source.format == "a data set" else Shape("", None, ())


def _writer_for(
    path: Path, shapes: dict[str, Shape]
) -> Callable[[_Files, Path, Options, bool], None]:
    (file, shape), *others = shapes.items()
    named = found.name if (found := container_of(path.name)) else None
    is_alike = all(each == shape for _, each in others)
    keeps_name = extension_of(path.name) == extension_of(file)
    if is_alike and shape.records_are and (keeps_name or named in (None, shape.container)):
        is_array = extension_of(path.name) == ".json" and not keeps_name
        return _write_json if is_array else _write_lines
    if named == "json":
        return _write_json
    if named in _TABLES and all(each.container in _TABLES for each in shapes.values()):
        return _write_table
    if is_alike and named == shape.container == "xlsx":
        return _write_workbook
    if not is_alike:
        cause = "The source's files differ in their kind or their columns"
        raise UsageError(f"{cause}, so only JSON can hold their records. End {path} in .jsonl.")
    has_own = shape.records_are or shape.container in (*_TABLES, "xlsx")
    is_other = has_own and extension_of(file) not in ("", ".jsonl")
    own = f"in {extension_of(file)}, as {file} does, or " if is_other else ""
    raise UsageError(f"Records are written as the source has them. End {path} {own}in .jsonl.")


def _by_file(chosen: Chosen) -> Iterator[tuple[str, Chosen]]:
    """A file that was given twice in a row starts again from its first line."""
    last, turn = ("", 0), 0

    def turn_of(pair: Any) -> tuple[str, int]:
        nonlocal last, turn
        file, line = pair[0].file, pair[0].first_line
        turn += file == last[0] and line <= last[1]
        last = file, line
        return file, turn

    return ((file, own) for (file, _), own in groupby(chosen, turn_of))


def _write_lines(files: _Files, path: Path, options: Options, is_one_file: bool) -> None:
    with output_file(path) as out:
        for number, (file, shape, chosen) in enumerate(files):
            with lines_of(file, options, as_saved=is_one_file) as lines:
                if shape.records_are == "paragraphs":
                    copy_paragraphs(lines, chosen, out)
                else:
                    copy_rows(lines, chosen, out, with_head=not number)


def _write_json(files: _Files, path: Path, options: Options, is_one_file: bool) -> None:
    with output_file(path) as out, json_lines(out, path) as write:
        for _, shape, chosen in files:
            for line in _as_json(chosen, shape):
                write(line)


def _as_json(chosen: Chosen, shape: Shape) -> Iterator[bytes]:
    for chunk, lines in chosen:
        wanted = set(lines.tolist())
        for line, raw in with_times(raw_rows(chunk), chunk) if wanted else ():
            if line not in wanted:
                continue
            if chunk.kind != "json" or not isinstance(raw, bytes):
                yield msgspec.json.encode(decode_row(raw, chunk), enc_hook=str)
                continue
            if not shape.records_are:  # It may have been indented.
                with suppress(msgspec.DecodeError):  # As by a NaN, which is then left as it is.
                    raw = msgspec.json.format(raw, indent=0)
            yield raw.removeprefix("\ufeff".encode()).rstrip(b"\r")


def _write_table(files: _Files, path: Path, options: Options, is_one_file: bool) -> None:
    import pyarrow.parquet as pq

    if path.suffix.lower() != extension_of(path.name):
        raise UsageError(f"A table is not compressed as a whole. Take {path.suffix} off {path}.")
    is_parquet = (found := container_of(path.name)) and found.name == "parquet"
    # `datasets` names its streams .arrow, and Feather is the format with an index.
    as_arrow = pa.ipc.new_stream if path.suffix.lower() == ".arrow" else pa.ipc.new_file
    with replacing(path) as partial, ExitStack() as stack:
        writer, schema = None, None
        for file, _, chosen in files:
            for chunk, lines in ((chunk, lines) for chunk, lines in chosen if chunk.data):
                table = pa.ipc.open_stream(chunk.data).read_all()
                if writer is None:
                    schema = table.schema
                    make = pq.ParquetWriter if is_parquet else as_arrow
                    writer = stack.enter_context(make(str(partial), schema))
                if not table.schema.equals(schema):
                    raise UsageError(
                        f"{file} has other columns than the files before it, so only JSON can hold "
                        f"them all. End {path} in .jsonl."
                    )
                if len(lines):
                    writer.write_table(table.take(lines - chunk.first_line))


def _write_workbook(files: _Files, path: Path, options: Options, is_one_file: bool) -> None:
    from tokenloom.reading.containers.workbooks import copy_sheets

    def rows_of(chosen: Chosen) -> set[int]:
        return {line for _, lines in chosen for line in lines.tolist()}

    with output_file(path) as out:
        copy_sheets(((file, rows_of(chosen)) for file, _, chosen in files), out, options)


def _warn_of_differences(store: Store, path: Path, files: list[str]) -> None:
    """Say where building the new file would not give the view's examples."""
    whole = store.whole.group_offsets
    records = whole.searchsorted(store.numbers[store.group_offsets[:-1]], "right")
    sizes = whole[records] - whole[records - 1]
    messages = []
    if parted := int(np.count_nonzero(sizes != np.diff(store.group_offsets))):
        messages.append(
            f"The view has only part of {plural(parted, 'record')}, which are written whole."
        )
    folders = {os.path.dirname(os.path.abspath(file)) for file in files}
    if store.spec.resolve and folders != {str(path.absolute().parent)}:
        messages.append(
            f"The records name other files. A relative name among those is not found from {path}, "
            "which is in another folder than the source."
        )
    for message in messages:
        warnings.warn(message, TokenloomWarning, stacklevel=5)
