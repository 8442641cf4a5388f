"""A file's own bytes: all of them, or an `Unreadable`."""

from __future__ import annotations

import io
import os
import stat
import sys
from contextlib import suppress
from typing import Any, NamedTuple

from tokenloom.reading.failures import Unreadable
from tokenloom.reading.remote import filesystem_of, is_url, settings_for, with_retries

STDIN = "<stdin>"
# What file systems say of an object that changes whenever its bytes do.
_VERSION_KEYS = "size", "ETag", "etag", "generation", "mtime"


class Location(NamedTuple):
    """A file as any process can find it, whatever its working folder and environment."""

    name: str
    path: str
    size: int
    modified: int = 0
    settings: dict[str, Any] | None = None

    @classmethod
    def of(cls, name: str, size: int) -> Location:
        if is_url(name):
            return cls(name, name, size, settings=settings_for(name))
        path = os.path.join(os.getcwd(), name)
        try:
            return cls(name, path, (status := os.stat(path)).st_size, status.st_mtime_ns)
        except OSError:  # Reading it will say why.
            return cls(name, path, size)

    def is_here(self) -> bool:
        """Whether this process sees the file that was meant. On a cluster it may not."""
        try:
            if self.settings is None:
                status = os.stat(self.path)
                return (status.st_size, status.st_mtime_ns) == (self.size, self.modified)
            filesystem, inner = filesystem_of(self.path, self.settings)
            return bool(filesystem.size(inner) == self.size)
        except Exception:  # Every file system has errors of its own.
            return False


def open_raw(file: str | Location, ahead: int | None = None) -> RawFile:
    """`ahead` is how many bytes more than it is asked for a remote file may fetch."""
    path, settings = (file, None) if isinstance(file, str) else (file.path, file.settings)
    return _RemoteFile(path, settings, ahead) if is_url(path) else _LocalFile(path)


class RawFile(io.RawIOBase):
    """A read is short only at the end, so that a pipe shows as much of its head as a file does."""

    _file: Any = None
    _position = 0

    def readable(self) -> bool:
        return True

    def seekable(self) -> bool:
        return bool(self._file.seekable())

    def seek(self, offset: int, whence: int = 0) -> int:
        self._file.seek(offset, whence)
        self._position = int(self._file.tell())
        return self._position

    def tell(self) -> int:
        return self._position

    def readinto(self, buffer: Any) -> int:
        view, filled = memoryview(buffer).cast("B"), 0
        try:
            while filled < len(view) and (size := self._read_some(view[filled:])):
                filled += size
                self._position += size
        except OSError as error:
            raise Unreadable(error) from None
        return filled

    def _read_some(self, view: memoryview) -> int:
        raise NotImplementedError


class _LocalFile(RawFile):
    def __init__(self, path: str) -> None:
        self._size, self._ours = 0, path != STDIN
        if not self._ours:
            self._file = sys.stdin.buffer
            return
        try:
            self._file = open(path, "rb", buffering=0)  # noqa: SIM115
        except OSError as error:
            raise Unreadable(error.strerror) from None
        if stat.S_ISREG((status := os.fstat(self._file.fileno())).st_mode):
            self._size = status.st_size

    def seekable(self) -> bool:
        return self._ours and super().seekable()

    def close(self) -> None:
        if self._ours and self._file:
            self._file.close()
        super().close()

    def _read_some(self, view: memoryview) -> int:
        size: int = self._file.readinto(view)
        if not size and self._position < self._size:
            raise Unreadable("It was cut short while it was being read")
        return size


class _RemoteFile(RawFile):
    """After a failure it is opened again, and goes on from the same byte of the same object."""

    def __init__(self, url: str, settings: dict[str, Any] | None, ahead: int | None) -> None:
        self._url, self._settings, self._ahead = url, settings, ahead
        self._version: dict[str, Any] | None = None
        try:
            with_retries(url, self._open)
        except OSError as error:
            raise Unreadable(error) from None

    def close(self) -> None:
        self._disconnect()
        super().close()

    def _open(self) -> None:
        filesystem, path = filesystem_of(self._url, self._settings)
        info = filesystem.info(path)
        version = {key: info.get(key) for key in _VERSION_KEYS}
        if self._version not in (None, version):
            raise Unreadable("It changed while it was being read")
        self._version, self._size = version, info.get("size") or 0
        self._file = filesystem.open(path, "rb", block_size=self._ahead)
        if self._file.seekable():
            self._file.seek(self._position)
            return
        left = self._position
        while left and (passed := len(self._file.read(min(left, 1 << 20)))):
            left -= passed

    def _read_some(self, view: memoryview) -> int:
        data = with_retries(self._url, lambda: self._attempt(len(view)))
        view[: len(data)] = data
        return len(data)

    def _attempt(self, size: int) -> bytes:
        try:
            if self._file is None:
                self._open()
            data: bytes = self._file.read(size)
            if not data and self._position < self._size:
                raise ConnectionError(f"It ends after {self._position:,} of {self._size:,} bytes")
        except BaseException:
            self._disconnect()
            raise
        return data

    def _disconnect(self) -> None:
        file, self._file = self._file, None
        with suppress(Exception):  # A connection that has failed may fail to close too.
            file.close()
