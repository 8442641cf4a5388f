"""Where a store's files lie: on this machine, or behind a URL. A write is whole, or not at all."""

from __future__ import annotations

import errno
import os
import shutil
from contextlib import suppress
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any, TypeAlias

import pyarrow as pa

from tokenloom.core.errors import StorageError
from tokenloom.reading.remote import filesystem_of, is_url, settings_for, with_retries
from tokenloom.store.files import fsync, write_whole


@dataclass(frozen=True)
class LocalFolder:
    name: str
    path: Path

    def exists(self) -> bool:
        return self.path.exists()

    def names(self, within: str = "") -> list[str]:
        """What is directly in the folder, or in one of its own."""
        with suppress(FileNotFoundError):
            return [f"{within}/{name}".lstrip("/") for name in os.listdir(self.path / within)]
        return []

    def read(self, name: str) -> memoryview:
        """Mapped, so that it costs no copy and outlives the file's removal."""
        try:
            with pa.memory_map(os.fsencode(self.path / name)) as file:
                return memoryview(file.read_buffer() if file.size() else b"").cast("B")
        except OSError as error:
            # Arrow gives the cause of a failed mapping only in words.
            if error.errno != errno.ENOMEM and os.strerror(errno.ENOMEM) not in str(error):
                raise
            raise StorageError(
                f"Cannot map {self.name}/{name} into memory: this process has too many memory maps "
                "or too little address space.\nRaise vm.max_map_count or `ulimit -v`, or build "
                "with a larger --shard-bytes, for fewer shards."
            ) from error

    def write(self, name: str, data: bytes | memoryview) -> None:
        write_whole(self.path / name, data, durable=False)

    def copy(self, name: str, other: str) -> None:
        try:
            os.link(self.path / name, self.path / other)
        except OSError:
            self.write(other, self.read(name))

    def sync(self, name: str = "") -> None:
        """Wait for a file, or the folder's own entries, to reach the disk."""
        if name or os.name != "nt":
            descriptor = os.open(self.path / name, os.O_RDWR if os.name == "nt" else os.O_RDONLY)
            try:
                fsync(descriptor)
            finally:
                os.close(descriptor)

    def remove(self, name: str) -> None:
        path = self.path / name
        with suppress(OSError):  # Windows keeps a file that a loader has open.
            shutil.rmtree(path) if path.is_dir() and not path.is_symlink() else path.unlink()


@dataclass(frozen=True)
class RemoteFolder:
    name: str
    settings: dict[str, Any] = field(repr=False)

    def exists(self) -> bool:
        return bool(self._call("exists", ""))

    def names(self, within: str = "") -> list[str]:
        with suppress(FileNotFoundError):
            found = (path.rstrip("/") for path in self._call("ls", within, detail=False))
            if (own := self._inner(within)) in (paths := set(found)) and self._call(
                "isfile", within
            ):
                raise NotADirectoryError(self.name)
            return [f"{within}/{path.rpartition('/')[2]}".lstrip("/") for path in paths - {own}]
        return []

    def read(self, name: str, start: int | None = None, end: int | None = None) -> memoryview:
        return memoryview(self._call("cat_file", name, start=start, end=end))

    def write(self, name: str, data: bytes | memoryview) -> None:
        self._call("pipe_file", name, bytes(data))

    def copy(self, name: str, other: str) -> None:
        self._call("cp_file", name, self._inner(other))

    def sync(self, name: str = "") -> None:
        """An object is durable once it is written."""

    def remove(self, name: str) -> None:
        with suppress(FileNotFoundError):
            self._call("rm", name, recursive=True)

    def _inner(self, name: str) -> str:
        return f"{filesystem_of(self.name, self.settings)[1].rstrip('/')}/{name}".rstrip("/")

    def _call(self, method: str, name: str, *args: Any, **keywords: Any) -> Any:
        # Looked up each time, since a connection does not survive a fork.
        action = getattr(filesystem_of(self.name, self.settings)[0], method)
        return with_retries(
            f"{self.name}/{name}", lambda: action(self._inner(name), *args, **keywords)
        )


Folder: TypeAlias = LocalFolder | RemoteFolder


def folder_at(path: str | os.PathLike[str]) -> Folder:
    name = os.fspath(path).removeprefix("file://")
    if is_url(name):
        return RemoteFolder(name.rstrip("/"), settings_for(name))
    return LocalFolder(str(Path(name).expanduser()), Path(name).expanduser().absolute())
