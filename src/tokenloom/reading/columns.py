"""A chunk of a table as whole columns, parsed by Arrow."""

from __future__ import annotations

from collections.abc import Sequence

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from tokenloom.core.arrays import Array, places_where
from tokenloom.reading.chunk import Chunk, Header, count_lines


def column_names(chunk: Chunk) -> Sequence[str]:
    """Empty for a chunk that is not a table."""
    if chunk.kind == "table":
        return list(pa.ipc.open_stream(chunk.data).schema.names)
    return chunk.header.names if chunk.header else ()


def read_columns(chunk: Chunk, names: list[str]) -> dict[str, pa.Array] | None:
    """A row for every line, blank ones too. None if some line must be read by itself."""
    try:
        if (header := chunk.header) is None:
            table = pa.ipc.open_stream(chunk.data).read_all()
            return {name: table[name].combine_chunks() for name in names}
        read = _quoted if header.quoted else _unquoted
        columns = read(chunk.data, header, names)
    except (pa.ArrowException, KeyError):
        return None
    lines = count_lines(chunk.data) + (not chunk.data.endswith(b"\n"))
    return columns if len(columns[names[0]]) == lines else None


def _quoted(data: bytes, header: Header, names: list[str]) -> dict[str, pa.Array]:
    from pyarrow import csv

    _as_text(data).validate(full=True)
    table = csv.read_csv(
        pa.py_buffer(data),
        csv.ReadOptions(column_names=header.names, use_threads=False, block_size=len(data) + 1),
        csv.ParseOptions(delimiter=header.delimiter, ignore_empty_lines=False),
        csv.ConvertOptions(
            check_utf8=False, column_types=dict.fromkeys(names, pa.string()), include_columns=names
        ),
    )
    return {name: table[name].combine_chunks() for name in names}


def _unquoted(data: bytes, header: Header, names: list[str]) -> dict[str, pa.Array]:
    ends = places_where(lambda own: own == ord("\n"), np.frombuffer(data, np.uint8)[:-1]) + 1
    if names == [header.names[0]] and b" " not in data and b"\t" not in data and data.isascii():
        return {names[0]: _as_text(data.replace(b"\n", b""), ends - np.arange(1, len(ends) + 1))}
    (lines := _as_text(data, ends)).validate(full=True)
    splits = max(len(header.names) - 1, 1)
    if header.delimiter:
        cells = pc.split_pattern(lines, header.delimiter, max_splits=splits)
    else:
        split = pc.ascii_split_whitespace if data.isascii() else pc.utf8_split_whitespace
        cells = split(pc.utf8_trim_whitespace(lines), max_splits=splits)
    bounds = cells.offsets.to_numpy()

    def column(number: int) -> pa.Array:
        places = bounds[:-1] + number
        return cells.values.take(pa.array(places, mask=places >= bounds[1:]))

    return {name: column(header.names.index(name)) for name in names}


def _as_text(data: bytes, cuts: Sequence[int] | Array = ()) -> pa.StringArray:
    """`data` as strings, cut at `cuts`, without a copy."""
    offsets = np.concatenate([[0], cuts, [len(data)]]).astype(np.int32)
    return pa.StringArray.from_buffers(len(cuts) + 1, pa.py_buffer(offsets), pa.py_buffer(data))
