"""Parquet and Arrow files, cut into Arrow streams, and those streams as rows."""

from __future__ import annotations

import io
import shutil
import tempfile
from collections.abc import Iterable, Iterator
from contextlib import ExitStack, suppress
from functools import partial
from typing import Any

import msgspec
import pyarrow as pa

from tokenloom.core import limits
from tokenloom.core.errors import BadRecord
from tokenloom.reading.chunk import Chunk, too_large
from tokenloom.reading.containers import InputFile
from tokenloom.reading.failures import Damaged, as_damage, each_as_damage
from tokenloom.reading.headings import refuse_repeats

_ARROW_ERRORS = OSError, UnicodeError, pa.ArrowException
# Such as a time past the year 9999, deep in a struct, or a field whose name is not UTF-8.
_NOT_FOR_PYTHON = ValueError, OverflowError, pa.ArrowException
_SAMPLED_ROWS, _MANY_ROWS = 16, 16_384
_BYTES_AT_ONCE = 1 << 19


class _Info(msgspec.Struct):
    features: dict[str, Any] = {}


class _Notes(msgspec.Struct):
    """What `datasets` keeps in a schema's metadata."""

    info: _Info = msgspec.field(default_factory=_Info)


def cut_table(file: InputFile) -> Iterator[Chunk]:
    reader, magic, size = file.reader, file.head, file.size
    file.format = "Parquet" if magic.startswith(b"PAR1") else "Arrow"
    with ExitStack() as stack:
        source: Any = reader
        if magic.startswith((b"PAR1", b"ARROW1")) and not reader.seekable():
            # These formats keep their index at the end, which a compressed stream cannot reach.
            source = stack.enter_context(tempfile.TemporaryFile())
            shutil.copyfileobj(reader, source)
        with as_damage(*_ARROW_ERRORS):
            runs = _runs(source, magic, size)
        for line, batches, _ in runs if file.part is None else runs[file.part : file.part + 1]:
            checked = each_as_damage(map(_checked, batches), *_ARROW_ERRORS)
            yield from cut_batches(file.name, checked, size, line)


def part_sizes(file: InputFile) -> list[int]:
    """The bytes of each run of a Parquet file's row groups, which can be read by itself."""
    with as_damage(*_ARROW_ERRORS):
        return [size for _, _, size in _runs(file.reader, file.head, file.size)]


def _runs(source: Any, magic: bytes, size: int) -> list[tuple[int, Iterator[pa.RecordBatch], int]]:
    """Each run's first line, its batches, which are not read yet, and its bytes in the file."""
    if magic.startswith(b"ARROW1"):
        arrow = pa.ipc.open_file(source)
        return [(1, map(arrow.get_batch, range(arrow.num_record_batches)), 0)]
    if not magic.startswith(b"PAR1"):
        return [(1, iter(pa.ipc.open_stream(source)), 0)]
    import pyarrow.parquet as pq

    parquet = pq.ParquetFile(
        source, buffer_size=1 << 20, pre_buffer=False, page_checksum_verification=True
    )
    groups = list(map(parquet.metadata.row_group, range(parquet.num_row_groups)))
    _check_rows(parquet.metadata.num_rows, sum(group.num_rows for group in groups))
    total = max(sum(group.total_byte_size for group in groups), 1)
    stored = source.seek(0, io.SEEK_END)
    runs, first, line, weight = [], 0, 1, 0
    for stop, group in enumerate(groups, 1):
        if (weight := weight + group.total_byte_size) >= size or stop == len(groups):
            batches = _of_groups(parquet, range(first, stop), size)
            runs.append((line, batches, stored * weight // total))
            line += sum(each.num_rows for each in groups[first:stop])
            first, weight = stop, 0
    return runs


def _of_groups(parquet: Any, numbers: range, size: int) -> Iterator[pa.RecordBatch]:
    read = partial(parquet.iter_batches, row_groups=list(numbers), use_threads=False)
    groups = list(map(parquet.metadata.row_group, numbers))
    # A row's bytes: the widest average of any group, or that of the first rows once decoded.
    widths = [group.total_byte_size / max(group.num_rows, 1) for group in groups]
    if first := next(read(_SAMPLED_ROWS), None):
        widths.append(first.nbytes / len(first))
    rows = 0
    for batch in read(_rows_at_once(max(widths), size)):
        rows += len(batch)
        yield batch
    _check_rows(sum(group.num_rows for group in groups), rows)


def _check_rows(stated: int, found: int) -> None:
    if stated != found:
        raise Damaged(f"It states {stated:,} rows, and gives {found:,}")


def _checked(batch: pa.RecordBatch) -> pa.RecordBatch:
    batch.validate(full=True)  # Arrow trusts a file's offsets, and would crash on bad ones.
    refuse_repeats(batch.schema.names)
    return batch


def _rows_at_once(row_bytes: float, size: int) -> int:
    return max(1, min(_MANY_ROWS, int(min(size, _BYTES_AT_ONCE) / max(row_bytes, 1))))


def cut_batches(
    file: str, batches: Iterable[pa.RecordBatch], size: int, line: int = 1
) -> Iterator[Chunk]:
    held: list[pa.RecordBatch] = []
    weight = 0
    for piece in (each for batch in batches for each in _pieces(batch, min(size, _BYTES_AT_ONCE))):
        held.append(piece)
        if (weight := weight + piece.nbytes) >= size:
            yield _chunk(file, line, held)
            held, line, weight = [], line + sum(map(len, held)), 0
    if held:
        yield _chunk(file, line, held)


def _pieces(batch: pa.RecordBatch, size: int) -> Iterator[pa.RecordBatch]:
    """Halves it until each piece is of about `size` bytes, or is mostly a shared dictionary."""
    if len(batch) > 1 and (whole := batch.nbytes) > size:
        halves = batch.slice(0, len(batch) // 2), batch.slice(len(batch) // 2)
        if sum(half.nbytes for half in halves) < 1.5 * whole or len(batch) > _MANY_ROWS:
            yield from _pieces(halves[0], size)
            yield from _pieces(halves[1], size)
            return
    if len(batch):
        yield batch


def _chunk(file: str, line: int, batches: list[pa.RecordBatch]) -> Chunk:
    sink = io.BytesIO()
    with pa.ipc.new_stream(sink, batches[0].schema) as writer:
        for batch in batches:
            writer.write_batch(batch)
    return Chunk(file, "table", line, sink.getvalue())


def table_rows(data: bytes) -> Iterator[dict[str, Any] | BadRecord]:
    for batch in pa.ipc.open_stream(data):
        classes = _class_names(batch.schema)
        batch = batch.drop_columns(time_columns(batch.schema))
        kinds = {field.name: field.type for field in batch.schema}
        nested = {name: k for name, k in kinds.items() if pa.types.is_nested(k) or _is_json(k)}
        for values in _values(batch):
            yield values if isinstance(values, BadRecord) else _row(values, nested, classes)


def schema_of(data: bytes) -> pa.Schema:
    return pa.ipc.open_stream(data).schema


def time_columns(schema: pa.Schema) -> list[str]:
    """No dialect reads a time, and Python cannot hold every one that Arrow can."""
    return [field.name for field in schema if pa.types.is_temporal(field.type)]


def times_in(data: bytes, names: list[str]) -> list[dict[str, str | None]]:
    table = pa.ipc.open_stream(data).read_all()
    return list(pa.table({name: table[name].cast(pa.string()) for name in names}).to_pylist())


def _values(batch: pa.RecordBatch) -> list[dict[str, Any] | BadRecord]:
    if batch.nbytes <= limits.RECORD_BYTES:
        with suppress(*_NOT_FOR_PYTHON):
            return list(batch.to_pylist())
    return [_values_of_one(batch.slice(number, 1)) for number in range(len(batch))]


def _values_of_one(row: pa.RecordBatch) -> dict[str, Any] | BadRecord:
    if _own_bytes(row) > limits.RECORD_BYTES:
        return too_large()
    try:
        return dict(row.to_pylist()[0])
    except _NOT_FOR_PYTHON as error:
        return BadRecord("invalid-row", "the row holds a value that cannot be read", f"{error}.")


def _own_bytes(row: pa.RecordBatch) -> int:
    """Without the other rows' entries in a dictionary."""
    columns = (c.dictionary_decode() if pa.types.is_dictionary(c.type) else c for c in row.columns)
    return sum(column.nbytes for column in columns)


def _row(
    values: dict[str, Any], nested: dict[str, pa.DataType], classes: dict[str, dict[int, str]]
) -> dict[str, Any] | BadRecord:
    row = {name: value for name, value in values.items() if value is not None}
    try:
        for name in nested.keys() & row.keys():
            row[name] = _as_written(row[name], nested[name])
    except (msgspec.DecodeError, RecursionError) as error:
        return BadRecord("invalid-json", "a column of JSON holds something else", f"{error}.")
    for key, names in classes.items():
        if isinstance(row.get(key), list):
            row[key] = [names.get(number, number) for number in row[key]]
    return row


def noted_features(schema: pa.Schema) -> dict[str, Any]:
    """What `datasets` has noted of each column."""
    try:
        notes = msgspec.json.decode((schema.metadata or {}).get(b"huggingface", b"{}"), type=_Notes)
    except (msgspec.DecodeError, UnicodeError):
        return {}  # Labels that stay numbers are then reported.
    return notes.info.features


def _class_names(schema: pa.Schema) -> dict[str, dict[int, str]]:
    """The columns that are lists of `ClassLabel`, with each number's name."""
    found = {}
    for key, feature in noted_features(schema).items():
        match feature:
            case {"feature": {"names": list(names)}} | [{"names": list(names)}]:
                found[key] = dict(enumerate(names))
    return found


def _as_written(value: Any, kind: pa.DataType) -> Any:
    """Undo what a table does to JSON: each object gets its neighbours' keys, as nulls."""
    if isinstance(value, dict) and pa.types.is_struct(kind):
        return {
            field.name: _as_written(value[field.name], field.type)
            for field in kind
            if value[field.name] is not None
        }
    if isinstance(value, list):
        if pa.types.is_map(kind):
            return {key: _as_written(item, kind.item_type) for key, item in value}
        if pa.types.is_nested(inner := kind.value_type) or _is_json(inner):
            return [_as_written(item, inner) for item in value]
    if isinstance(value, str) and _is_json(kind):
        return msgspec.json.decode(value)
    return value


def _is_json(kind: pa.DataType) -> bool:
    return getattr(kind, "extension_name", None) == "arrow.json"
