"""Locks that the processes of one file system share."""

from __future__ import annotations

import errno
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

from filelock import FileLock, Timeout

from tokenloom.core.errors import StorageError

_NO_LOCKS = errno.ENOLCK, errno.ENOSYS, errno.ENOTSUP, errno.EOPNOTSUPP, errno.EINVAL


@contextmanager
def locked(path: Path, *, wait: bool = True) -> Iterator[bool]:
    """Hold the lock at `path`. Without `wait`, this gives False if another process has it."""
    lock = FileLock(path)
    try:
        lock.acquire(timeout=-1 if wait else 0)
    except Timeout:
        pass
    except (OSError, NotImplementedError) as error:
        if getattr(error, "errno", errno.ENOSYS) not in _NO_LOCKS:
            raise
        raise StorageError(
            f"The file system of {path.parent} refuses locks (flock): {error}.\n"
            "Mount it with them, or write to another and copy the result."
        ) from error
    try:
        yield lock.is_locked
    finally:
        lock.release()
