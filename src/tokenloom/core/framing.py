"""Putting the same ids before and after every example."""

import numpy as np
import pyarrow as pa

from tokenloom.core.arrays import Array, Ragged, ranges


def frame(rows: Ragged, before: list[int], after: list[int]) -> Ragged:
    extra = before + after
    if not extra:
        return rows
    framed = Ragged.from_lengths(
        np.empty(len(rows.values) + len(extra) * len(rows), rows.values.dtype),
        rows.lengths + len(extra),
    )
    inner: Array = np.ones(len(framed.values), bool)
    for place, number in enumerate(extra):
        at = (
            framed.starts + place
            if place < len(before)
            else framed.offsets[1:] + place - len(extra)
        )
        framed.values[at], inner[at] = number, False
    framed.values[inner] = rows.values
    return framed


def unframed(rows: Ragged, before: list[int], after: list[int]) -> Ragged:
    """The rows without `before` and `after`, where their text already spelled those out."""
    starts, stops = rows.starts.copy(), rows.offsets[1:].copy()
    starts[_holds(rows.values, starts, stops, before)] += len(before)
    ends = np.maximum(stops - len(after), starts)
    stops[_holds(rows.values, ends, stops, after)] -= len(after)
    if (lengths := stops - starts).sum() == len(rows.values):
        return rows
    return Ragged.from_lengths(rows.values[ranges(starts, lengths)], lengths)


def _holds(values: Array, starts: Array, stops: Array, wanted: list[int]) -> Array:
    found: Array = stops - starts >= len(wanted)
    for place, number in enumerate(wanted):
        found[found] = values[starts[found] + place] == number
    return found


def frame_short(rows: Ragged, before: list[int], after: list[int]) -> Ragged:
    """As `frame`, and quicker for very many short rows, at the cost of loading Arrow's kernels."""
    import pyarrow.compute as pc

    kind = rows.values.dtype
    buffers = [None, pa.py_buffer(rows.offsets * kind.itemsize), pa.py_buffer(rows.values)]
    body = pa.Array.from_buffers(pa.large_binary(), len(rows), buffers)
    first, last, between = (
        pa.scalar(np.array(ids, kind).tobytes(), body.type) for ids in (before, after, [])
    )
    joined = pc.binary_join_element_wise(first, body, last, between).buffers()[2] or b""
    offsets = rows.offsets + np.arange(len(rows) + 1) * len(before + after)
    return Ragged(np.frombuffer(joined, kind, offsets[-1]), offsets)
