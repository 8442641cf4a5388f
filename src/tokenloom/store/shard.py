"""One shard: a single record batch in Arrow's IPC stream format, an example a row.

Arrays go to and from Arrow as bare buffers. Its own converters would import pandas where that is
installed, which costs every worker a third of a second.
"""

from __future__ import annotations

from collections.abc import Iterable
from itertools import pairwise
from pathlib import Path

import msgspec
import numpy as np
import pyarrow as pa
from xxhash import xxh3_64_intdigest

from tokenloom.arrays import Array
from tokenloom.examples import Examples
from tokenloom.store.manifest import Shard

_OWN_COLUMNS = "input_ids", "mask", "length", "targets", "hash", "line"
_PRIME, _BASE = 2**61 - 1, 0x1E3779B97F4A7C15


def encode_shard(
    examples: Examples, targets: Array, hashes: Array, lines: Array, vocabulary_size: int
) -> tuple[pa.Buffer, int]:
    """The shard's bytes, and the hash of its examples."""
    ids = examples.ids.values.astype(np.min_scalar_type(vocabulary_size - 1))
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
    columns = {**dict(zip(_OWN_COLUMNS, own, strict=True)), **examples.columns}
    batch = pa.RecordBatch.from_arrays(list(columns.values()), list(columns))
    sink = pa.BufferOutputStream()
    with pa.ipc.new_stream(sink, batch.schema) as writer:
        writer.write_batch(batch)
    return sink.getvalue(), _content(examples, ids)


def _content(examples: Examples, ids: Array) -> int:
    """The sum of each example's hash times a power of `_BASE`, which its place decides."""
    sides = zip(*(column.to_pylist() for column in examples.columns.values()), strict=True)
    tokens, mask, total = ids.data, examples.mask.data, 0
    for start, stop in pairwise(examples.ids.offsets.tolist()):
        own = xxh3_64_intdigest(tokens[start:stop], xxh3_64_intdigest(mask[start:stop]))
        if side := next(sides, None):
            own = xxh3_64_intdigest(msgspec.msgpack.encode(side), own)
        total = (total * _BASE + own) % _PRIME
    return total


def join_contents(shards: Iterable[Shard]) -> int:
    """The same for the same examples in the same order, wherever the shards were cut."""
    total = 0
    for shard in shards:
        total = (total * pow(_BASE, shard.examples, _PRIME) + shard.content) % _PRIME
    return total


class ShardData:
    """A shard's columns, as views of the mapped file. They outlive the file's removal."""

    def __init__(self, path: Path) -> None:
        with pa.memory_map(str(path)) as file:
            batch = pa.ipc.open_stream(file.read_buffer()).read_next_batch()
        tokens = batch["input_ids"]
        self.ids = to_numpy(tokens.values)
        self.offsets = to_numpy(tokens.offsets)
        self.bits = np.frombuffer(batch["mask"].values.buffers()[1], np.uint8)
        self.lengths, self.targets, self.hashes, self.lines = (
            to_numpy(batch[name]) for name in _OWN_COLUMNS[2:]
        )
        self.columns = {
            name: batch[name] for name in batch.schema.names if name not in _OWN_COLUMNS
        }
        self.labels = to_numpy(batch["labels"].values) if "labels" in self.columns else None

    def mask(self, row: int) -> Array:
        start, stop = self.offsets[row : row + 2].tolist()
        bits = np.unpackbits(self.bits[start >> 3 : (stop + 7) >> 3], bitorder="little")
        return bits[start & 7 :][: stop - start].view(bool)


def to_arrow(values: Array) -> pa.Array:
    buffer = pa.py_buffer(np.ascontiguousarray(values))
    return pa.Array.from_buffers(pa.from_numpy_dtype(values.dtype), len(values), [None, buffer])


def to_numpy(values: pa.Array) -> Array:
    dtype = np.dtype(str(values.type))
    return np.frombuffer(values.buffers()[1], dtype, len(values), values.offset * dtype.itemsize)
