"""Handing a chunk's bytes to a forked worker through memory. A pipe would copy them six times."""

import os
from pathlib import Path
from typing import Any


class Parcel:
    """Arrives in another process as `data`. Close it once it has."""

    def __init__(self, data: bytes) -> None:
        self._file = open(os.memfd_create("tokenloom-chunk"), "wb")  # noqa: SIM115
        self._file.write(data)
        self._file.flush()
        self._path = Path(f"/proc/{os.getpid()}/fd/{self._file.fileno()}")

    def __reduce__(self) -> tuple[Any, ...]:
        return Path.read_bytes, (self._path,)

    def close(self, *_: object) -> None:
        self._file.close()
