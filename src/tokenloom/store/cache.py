"""A bounded folder of files fetched from remote stores, which all of a machine's processes share.

Each is named by its checksum, so it is never stale. The least recently used go first.
"""

from __future__ import annotations

import os
from collections.abc import Callable
from contextlib import suppress
from dataclasses import dataclass
from pathlib import Path

from tokenloom.core.errors import UsageError
from tokenloom.store.files import checksum
from tokenloom.store.folders import LocalFolder
from tokenloom.store.locks import locked

_GIGABYTES = 20
_checked: set[tuple[Path, int]] = set()


@dataclass(frozen=True)
class Cache:
    path: Path
    limit: int

    @classmethod
    def from_environment(cls) -> Cache:
        usual = Path(os.environ.get("XDG_CACHE_HOME") or "~/.cache", "tokenloom")
        path = Path(os.environ.get("TOKENLOOM_CACHE") or usual).expanduser().absolute()
        stated = os.environ.get("TOKENLOOM_CACHE_GB") or _GIGABYTES
        try:
            return cls(path / "shards", max(int(float(stated) * 1e9), 0))
        except (ValueError, OverflowError):
            raise UsageError(f"TOKENLOOM_CACHE_GB must be a number, not {stated!r}.") from None

    def get(self, name: str, fetch: Callable[[], memoryview]) -> memoryview:
        """The bytes whose checksum is `name`. Only one process at a time calls `fetch`."""
        if (data := self._held(name)) is not None:
            return data
        (locks := self.path.with_name("locks")).mkdir(parents=True, exist_ok=True)
        with locked(locks / name[:2]):
            if (data := self._held(name)) is not None:
                return data
            if len(data := fetch()) <= self.limit:
                # A full disk costs only the saving.
                with locked(locks / "room"), suppress(OSError):
                    self._make_room(len(data))
                    LocalFolder("", self.path).write(name, data)
            return self._held(name) or data

    def _held(self, name: str) -> memoryview | None:
        try:
            os.utime(file := self.path / name)
            data, identity = LocalFolder("", self.path).read(name), (file, file.stat().st_ino)
        except FileNotFoundError:
            return None
        if identity not in _checked and checksum(data) != name:
            return None
        _checked.add(identity)
        return data

    def _make_room(self, size: int) -> None:
        self.path.mkdir(exist_ok=True)
        files = sorted(
            (each.stat().st_mtime, each.stat().st_size, each.path) for each in os.scandir(self.path)
        )
        excess = size + sum(own for _, own, _ in files) - self.limit
        for _, own, path in files:
            if excess > 0:
                os.unlink(path)
                excess -= own
