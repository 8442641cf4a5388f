"""What a context column holds, in a few figures."""

from typing import Any

import pyarrow as pa
import pyarrow.compute as pc


def describe(context: pa.ChunkedArray, name: str, names: list[str] | None) -> dict[str, Any]:
    values = pc.struct_field(context, [name]) if len(context) else pa.array([], pa.float32())
    if names is not None:
        return {"missing": values.null_count, "names": names}
    spread = {"mean": pc.mean(values).as_py(), "std": pc.stddev(values).as_py()}
    return {"missing": values.null_count, **pc.min_max(values).as_py(), **spread}
