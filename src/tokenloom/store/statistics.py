"""A store's lengths and context columns, in a few figures."""

from typing import Any

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from tokenloom.core.arrays import Array


def describe(context: pa.ChunkedArray, name: str, names: list[str] | None) -> dict[str, Any]:
    values = pc.struct_field(context, [name]) if len(context) else pa.array([], pa.float32())
    if names is not None:
        return {"missing": values.null_count, "names": names}
    spread = {"mean": pc.mean(values).as_py(), "std": pc.stddev(values).as_py()}
    return {"missing": values.null_count, **pc.min_max(values).as_py(), **spread}


def length_quantiles(lengths: Array) -> dict[str, int]:
    if not len(lengths):
        return {}
    values = np.percentile(lengths, [0, 50, 90, 99, 100], method="lower").tolist()
    return dict(zip(["min", "median", "p90", "p99", "max"], map(int, values), strict=True))


def length_histogram(lengths: Array) -> list[dict[str, int]]:
    """Bins end at powers of two, as choices of `seq_len` do."""
    counts = np.bincount(np.frexp(lengths - 1.0)[1]).tolist()
    return [
        {"from": 2**power // 2 + 1, "to": 2**power, "examples": count}
        for power, count in enumerate(counts)
        if any(counts[: power + 1])
    ]
