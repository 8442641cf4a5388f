"""One shard: a single record batch in Arrow's IPC stream format, an example a row.

Arrays go to and from Arrow as bare buffers. Its own converters would import pandas where that is
installed, which costs every worker a third of a second.
"""

from __future__ import annotations

from collections.abc import Callable, Iterator
from itertools import pairwise
from typing import Any

import msgspec
import numpy as np
import pyarrow as pa
from xxhash import xxh3_64_intdigest

from tokenloom.core.arrays import Array
from tokenloom.core.examples import Examples
from tokenloom.core.schema import OWN_COLUMNS
from tokenloom.store.content import polynomial


def encode_shard(
    examples: Examples,
    targets: Array,
    hashes: Array,
    lines: Array,
    vocabulary_size: int,
    digests: Array | None,
) -> tuple[pa.Buffer, int]:
    """The shard's bytes, and the hash of its examples. `digests` are theirs, if already known."""
    ids = examples.ids.values.astype(np.min_scalar_type(vocabulary_size - 1), copy=False)
    bits = np.packbits(examples.mask, bitorder="little")
    offsets = examples.ids.offsets.astype(np.int32)
    mask = pa.Array.from_buffers(pa.bool_(), len(ids), [None, pa.py_buffer(bits)])
    own = (
        pa.ListArray.from_arrays(to_arrow(offsets), to_arrow(ids)),
        pa.ListArray.from_arrays(to_arrow(offsets), mask),
        to_arrow(examples.ids.lengths.astype(np.uint32)),
        to_arrow(targets.astype(np.uint32)),
        to_arrow(hashes.astype(np.uint64)),
        to_arrow(lines.astype(np.uint64)),
    )
    columns = {**dict(zip(OWN_COLUMNS, own, strict=True)), **examples.columns}
    batch = pa.RecordBatch.from_arrays(list(columns.values()), list(columns))
    sink = pa.BufferOutputStream()
    with pa.ipc.new_stream(sink, batch.schema) as writer:
        writer.write_batch(batch)
    if digests is None:
        digests = np.fromiter(_digests(examples, ids), np.uint64, len(examples))
    return sink.getvalue(), polynomial(digests)


def _digests(examples: Examples, ids: Array) -> Iterator[int]:
    optional = sorted(
        (each for each in examples.schema if each.is_optional), key=lambda each: each.name
    )
    # Kept columns are no part of an example, so keeping more leaves runs, views and states valid.
    apart = {each.name for each in examples.schema if each.is_optional or each.role == "kept"}
    others = [column for name, column in examples.columns.items() if name not in apart]
    sides = zip(*(column.to_pylist() for column in others), strict=True)
    floats = [(each, to_numpy(examples.columns[each.name].flatten())) for each in optional]
    tokens, mask = ids.data, examples.mask.data
    for start, stop in pairwise(examples.ids.offsets.tolist()):
        own = xxh3_64_intdigest(tokens[start:stop], xxh3_64_intdigest(mask[start:stop]))
        for each, values in floats:
            # An example's hash must not depend on whether a neighbour has brought the column.
            if (values[start:stop] != each.where_absent(examples.mask[start:stop])).any():
                own = xxh3_64_intdigest(each.name.encode() + values[start:stop].tobytes(), own)
        side = next(sides, None)
        yield xxh3_64_intdigest(msgspec.msgpack.encode(side), own) if side else own


class ShardData:
    """A shard's columns, as views of its bytes."""

    def __init__(self, data: memoryview) -> None:
        self.bytes = data
        batch = pa.ipc.open_stream(pa.py_buffer(data)).read_next_batch()
        tokens = batch["input_ids"]
        self.ids = to_numpy(tokens.values)
        self.offsets = to_numpy(tokens.offsets)
        self.bits = np.frombuffer(batch["mask"].values.buffers()[1], np.uint8)
        # Slicing and joining these is quicker than with arrays.
        self.id_view, self.bit_view = self.ids.data, self.bits.data
        self.lengths, self.targets, self.hashes, self.lines = (
            to_numpy(batch[name]) for name in OWN_COLUMNS[2:]
        )
        self.columns = {name: batch[name] for name in batch.schema.names if name not in OWN_COLUMNS}
        self._flat: dict[str, Array] = {}
        self._members: dict[str, dict[str, pa.Array]] = {}
        self._span_readers: dict[str, tuple[Array, dict[str, Callable[[int], Any]]]] = {}

    def flat(self, name: str) -> Array:
        """A column that runs beside the tokens, as one array like `ids`."""
        if name not in self._flat:
            values = self.columns[name].values
            is_bool = pa.types.is_boolean(values.type)
            self._flat[name] = (
                values.to_numpy(zero_copy_only=False) if is_bool else to_numpy(values)
            )
        return self._flat[name]

    def members(self, name: str) -> dict[str, pa.Array]:
        """The columns within a struct. Empty if the shard has none of that name."""
        if name not in self._members:
            struct = self.columns.get(name)
            kinds = () if struct is None else struct.type
            self._members[name] = {each.name: self.columns[name].field(each.name) for each in kinds}
        return self._members[name]

    def spans(self, name: str, row: int) -> list[dict[str, Any]]:
        """Arrow's own conversion of a struct takes a tenth of the time to serve a short clip."""
        if name not in self._span_readers:
            spans = self.columns[name]
            readers = {
                each.name: _reader(spans.values.field(each.name)) for each in spans.values.type
            }
            self._span_readers[name] = to_numpy(spans.offsets), readers
        offsets, readers = self._span_readers[name]
        own = range(offsets.item(row), offsets.item(row + 1))
        return [{key: read(number) for key, read in readers.items()} for number in own]

    def mask(self, row: int) -> Array:
        start, stop = self.offsets[row : row + 2].tolist()
        bits = np.unpackbits(self.bits[start >> 3 : (stop + 7) >> 3], bitorder="little")
        return bits[start & 7 :][: stop - start].view(bool)


def _reader(values: pa.Array) -> Callable[[int], Any]:
    if pa.types.is_integer(values.type) and not values.null_count:
        return to_numpy(values).item
    return lambda number: values[number].as_py()


def index_size(examples: int) -> int:
    """Arrow pads each column to eight bytes."""
    return 8 * (examples + examples % 2) + 16 * examples


def index_start(data: memoryview) -> int:
    """Where the columns that planning needs lie, end to end, so that they can be fetched alone."""
    return int(ShardData(data).lengths.ctypes.data - pa.py_buffer(data).address)


def read_index(data: memoryview, examples: int) -> tuple[Array, ...]:
    """The lengths, targets, hashes and lines."""
    counts = np.frombuffer(data[: -16 * examples], np.uint32).reshape(2, -1)[:, :examples]
    return *counts, *np.frombuffer(data[-16 * examples :], np.uint64).reshape(2, -1)


def to_arrow(values: Array) -> pa.Array:
    buffer = pa.py_buffer(np.ascontiguousarray(values))
    return pa.Array.from_buffers(pa.from_numpy_dtype(values.dtype), len(values), [None, buffer])


def to_numpy(values: pa.Array) -> Array:
    name = str(values.type)
    dtype = np.dtype({"halffloat": "float16", "float": "float32"}.get(name, name))
    return np.frombuffer(values.buffers()[1], dtype, len(values), values.offset * dtype.itemsize)
