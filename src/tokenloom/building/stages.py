"""A stage: workers map each shard of the input to a small result, which is kept for the next time.

Its caller reduces them. Label names, vocabularies, samples, duplicates and overlap are all stages.
"""

from __future__ import annotations

from collections.abc import Callable, Sequence
from contextlib import suppress
from dataclasses import dataclass
from typing import Any

import msgspec
import numpy as np
from xxhash import xxh3_64_hexdigest, xxh3_128_digest, xxh3_128_hexdigest

from tokenloom.building.encoder import RULES_VERSION
from tokenloom.core.errors import TokenloomError
from tokenloom.reading.chunk import Chunk
from tokenloom.store.folders import Folder
from tokenloom.store.manifest import stage_file

_CHECKSUM_BYTES = 16


@dataclass(frozen=True)
class StageCache:
    """Results in a store's folder, where every worker sees them. With no folder, none is kept.

    A result is made of arrays and of what JSON has. Its tuples and sets may come back as lists.
    """

    folder: Folder | None

    def get(self, origin: str, settings: Any, compute: Callable[[], Any]) -> Any:
        """`origin` names the shard's input, and `settings` are all else that decides the result."""
        if self.folder is None:
            return compute()
        key = xxh3_128_hexdigest(msgspec.msgpack.encode([RULES_VERSION, settings]))
        name = stage_file(origin, key)
        # It is only a cache: a result that cannot be read is redone, and need not be written.
        with suppress(OSError, TokenloomError):
            data = self.folder.read(name)
            if xxh3_128_digest(body := data[_CHECKSUM_BYTES:]) == data[:_CHECKSUM_BYTES]:
                return msgspec.msgpack.decode(body, ext_hook=_unpacked)
        packed = msgspec.msgpack.encode(result := compute(), enc_hook=_packed)
        with suppress(OSError, TokenloomError):
            self.folder.write(name, xxh3_128_digest(packed) + packed)
        return result

    def for_chunks(self, chunks: Sequence[Chunk], settings: Any, compute: Callable[[], Any]) -> Any:
        if self.folder is None:
            return compute()
        origin = origin_of([chunk.checksum() for chunk in chunks])
        return self.get(origin, [settings, *map(Chunk.digest, chunks)], compute)


def origin_of(checksums: list[int]) -> str:
    """Names a shard's input by its chunks' checksums, whatever is made of it."""
    return xxh3_64_hexdigest(repr(checksums).encode())


def _packed(value: Any) -> Any:
    if isinstance(value, np.ndarray):
        parts = value.dtype.str, value.shape, value.tobytes()
        return msgspec.msgpack.Ext(0, msgspec.msgpack.encode(parts))
    return value.item()  # A NumPy scalar.


def _unpacked(code: int, data: memoryview) -> Any:
    dtype, shape, values = msgspec.msgpack.decode(data)
    return np.frombuffer(values, dtype).reshape(shape)
