"""Writing a local file so that it appears whole, or not at all."""

from __future__ import annotations

import errno
import os
import shutil
import uuid
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

from xxhash import xxh3_128_hexdigest

from tokenloom.core.errors import UsageError
from tokenloom.reading.remote import is_url


def checksum(data: bytes | memoryview) -> str:
    return xxh3_128_hexdigest(data)


def local_path(out: str | os.PathLike[str]) -> Path:
    if is_url(out):
        raise UsageError(f"Only a store can be written to a URL. Give a local path for {out}.")
    return Path(out).expanduser()


@contextmanager
def replacing(path: Path) -> Iterator[Path]:
    """A file to write, which takes the place of `path` only if the block ends well."""
    if path.is_dir():
        raise UsageError(f"{path} is a folder. Name the file to write.")
    path.parent.mkdir(parents=True, exist_ok=True)
    partial = path.with_name(f".{uuid.uuid4().hex}.partial")
    try:
        yield partial
        os.replace(partial, path)
    finally:
        partial.unlink(missing_ok=True)


@contextmanager
def new_folder(path: Path) -> Iterator[Path]:
    """A folder to fill, which becomes `path` only if the block ends well."""
    if path.exists() and not (path.is_dir() and not any(path.iterdir())):
        raise UsageError(f"{path} exists and is not empty. Choose a new folder.")
    partial = path.absolute().with_name(f".{uuid.uuid4().hex}.partial")
    partial.mkdir(parents=True)
    try:
        yield partial
        os.replace(partial, path)
    finally:
        shutil.rmtree(partial, ignore_errors=True)


def fsync(descriptor: int) -> None:
    """Wait for the disk, on a file system that has such a thing."""
    try:
        os.fsync(descriptor)
    except OSError as error:
        if error.errno not in (errno.EINVAL, errno.ENOSYS, errno.ENOTSUP, errno.EOPNOTSUPP):
            raise


def write_whole(path: Path, data: bytes | memoryview, *, durable: bool = True) -> None:
    """Write a file, unless it already holds just that. `durable` waits for the disk."""
    if path.is_file() and path.stat().st_size == len(data) and path.read_bytes() == bytes(data):
        return
    with replacing(path) as partial, partial.open("wb") as file:
        file.write(data)
        if durable:
            file.flush()
            fsync(file.fileno())
