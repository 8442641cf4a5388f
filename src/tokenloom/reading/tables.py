"""Parquet and Arrow files, cut into Arrow streams, and those streams as rows."""

from __future__ import annotations

import io
import shutil
import tempfile
from collections.abc import Iterable, Iterator
from contextlib import ExitStack
from typing import Any

import msgspec
import pyarrow as pa

from tokenloom.reading.chunk import Chunk

_FEW_ROWS, _MANY_ROWS = 256, 16_384
_BYTES_AT_ONCE = 1 << 19


def table_chunks(file: str, reader: io.BufferedReader[Any], size: int) -> Iterator[Chunk]:
    with ExitStack() as stack:
        magic = reader.peek(6)
        source: Any = reader
        if magic.startswith((b"PAR1", b"ARROW1")) and not reader.seekable():
            # These formats keep their index at the end, which a compressed stream cannot reach.
            source = stack.enter_context(tempfile.TemporaryFile())
            shutil.copyfileobj(reader, source)
        if magic.startswith(b"PAR1"):
            import pyarrow.parquet as pq

            parquet = pq.ParquetFile(source, buffer_size=1 << 20, pre_buffer=False)
            batches = parquet.iter_batches(
                _rows_at_once(_row_bytes(parquet), size), use_threads=False
            )
        elif magic.startswith(b"ARROW1"):
            arrow = pa.ipc.open_file(source)
            batches = map(arrow.get_batch, range(arrow.num_record_batches))
        else:
            batches = pa.ipc.open_stream(source)
        yield from cut_batches(file, batches, size)


def _row_bytes(parquet: Any) -> float:
    """The widest average of any row group, or that of the first rows, decoded, if it is more."""
    groups = map(parquet.metadata.row_group, range(parquet.num_row_groups))
    widths = [group.total_byte_size / max(group.num_rows, 1) for group in groups]
    first = next(parquet.iter_batches(_FEW_ROWS, use_threads=False), None)
    return max([*widths, first.nbytes / len(first) if first else 0.0])


def _rows_at_once(row_bytes: float, size: int) -> int:
    return max(_FEW_ROWS, min(_MANY_ROWS, int(min(size, _BYTES_AT_ONCE) / max(row_bytes, 1))))


def cut_batches(file: str, batches: Iterable[pa.RecordBatch], size: int) -> Iterator[Chunk]:
    held: list[pa.RecordBatch] = []
    line, weight = 1, 0
    for batch in batches:
        step = _rows_at_once(batch.nbytes / max(len(batch), 1), size)
        for start in range(0, len(batch), step):
            held.append(batch.slice(start, step))
            weight += held[-1].nbytes
            if weight >= size:
                yield _chunk(file, line, held)
                held, line, weight = [], line + sum(map(len, held)), 0
    if held:
        yield _chunk(file, line, held)


def _chunk(file: str, line: int, batches: list[pa.RecordBatch]) -> Chunk:
    sink = io.BytesIO()
    with pa.ipc.new_stream(sink, batches[0].schema) as writer:
        for batch in batches:
            writer.write_batch(batch)
    return Chunk(file, "table", line, sink.getvalue())


def table_rows(data: bytes) -> Iterator[dict[str, Any]]:
    for batch in pa.ipc.open_stream(data):
        classes = _class_names(batch.schema)
        # No dialect reads a time, and Python cannot hold every one that Arrow can.
        wanted = [n for n, field in enumerate(batch.schema) if not pa.types.is_temporal(field.type)]
        row_type = pa.struct(batch.schema.field(number) for number in wanted)
        for values in batch.select(wanted).to_pylist():
            row = _as_written(values, row_type)
            for key, names in classes.items():
                if key in row:
                    row[key] = [names.get(number, number) for number in row[key]]
            yield row


def _class_names(schema: pa.Schema) -> dict[str, dict[int, str]]:
    """The columns that `datasets` has noted as lists of `ClassLabel`, with each number's name."""
    notes = msgspec.json.decode((schema.metadata or {}).get(b"huggingface", b"{}"))
    found = {}
    for key, feature in notes.get("info", {}).get("features", {}).items():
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
