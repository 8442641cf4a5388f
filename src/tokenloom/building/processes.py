"""Workers on this machine.

A process that has a single thread, as the command does, can fork them safely, which spares each its
imports. Otherwise loky starts new interpreters that do not import the caller's script. Neither way
needs a `__main__` guard.
"""

from __future__ import annotations

import dataclasses
import gc
import multiprocessing
import os
import signal
import threading
import time
from collections.abc import Callable, Iterator, Mapping
from concurrent.futures import BrokenExecutor, Future
from contextlib import contextmanager
from importlib import import_module
from pathlib import Path
from typing import Any, TypeVar, cast

import loky

from tokenloom.building.workers import ONE_THREAD, Workers, own_encoders
from tokenloom.core.errors import TokenloomError
from tokenloom.reading.chunk import Chunk

T = TypeVar("T")


@contextmanager
def in_processes(count: int) -> Iterator[Workers]:
    workers, earlier = _Pool(count), set(threading.enumerate())
    try:
        if not _can_fork():
            workers.call(int)  # Starts them, so that they import while the tokenizer is fetched.
        yield workers
    except BrokenExecutor as error:
        raise TokenloomError(
            "A worker process died, perhaps for lack of memory. Run the command again, with fewer "
            "--workers: it continues from the finished shards."
        ) from error
    finally:
        workers.stop()
        # loky's feeder frees the semaphores as it ends. Cut off by an exit, it reports a leak.
        for thread in set(threading.enumerate()) - earlier:
            if thread.name == "QueueFeederThread":
                thread.join(1)


class _Pool(Workers):
    """Forked as late as can be: a rebuild may need none, and the others inherit the encoder."""

    def __init__(self, size: int) -> None:
        self._pool: Any = None
        self._size, self._forked, self.ahead = size, False, 2 * size

    def call(self, function: Callable[..., T], *args: Any) -> Future[T]:
        self._pool = self._pool or self._start()
        sent, parcels = list(args), []
        for number, chunk in enumerate(args):
            if self._forked and isinstance(chunk, Chunk):
                parcels.append(_Parcel(chunk.data))
                sent[number] = dataclasses.replace(chunk, data=cast(bytes, parcels[-1]))
        future: Future[T] = self._pool.submit(function, *sent)
        for parcel in parcels:
            future.add_done_callback(parcel.close)
        return future

    def stop(self) -> None:
        if self._pool:
            self._pool.shutdown(kill_workers=True)

    def _start(self) -> Any:
        start: dict[str, Any] = {"env": ONE_THREAD}
        if _can_fork():
            start, self._forked = {"context": multiprocessing.get_context("fork")}, True
        arguments = os.getpid(), self.made if self._forked else {}
        return loky.ProcessPoolExecutor(
            self._size, initializer=_prepare, initargs=arguments, **start
        )


class _Parcel:
    """Arrives in a forked worker as `data`, through memory. A pipe would copy it six times."""

    def __init__(self, data: bytes) -> None:
        self._file = open(os.memfd_create("tokenloom-chunk"), "wb")  # noqa: SIM115
        self._file.write(data)
        self._file.flush()
        self._path = Path(f"/proc/{os.getpid()}/fd/{self._file.fileno()}")

    def __reduce__(self) -> tuple[Any, ...]:
        return Path.read_bytes, (self._path,)

    def close(self, *_: object) -> None:
        self._file.close()


def _can_fork() -> bool:
    # Where a process may not be inspected, its entry belongs to root, and no parcel would arrive.
    ours = hasattr(os, "memfd_create") and os.access(f"/proc/{os.getpid()}/fd", os.R_OK)
    return ours and len(os.listdir("/proc/self/task")) == 1


def keep_large_blocks() -> None:
    """Have glibc reuse large arrays' memory, which it does once it has seen such a block freed.

    Otherwise it hands each back to the system, and faults the next in again.
    """
    bytes(31 << 20)


def _prepare(parent: int, made: Mapping[str, Any]) -> None:
    own_encoders.update(made)
    follow_parent(parent)
    # Records hold no cycles, so the collector would only walk them again and again.
    gc.set_threshold(200_000)
    gc.freeze()
    os.environ.update(ONE_THREAD)
    keep_large_blocks()
    import_module("tokenloom.building.job")


def follow_parent(parent: int) -> None:
    """Leave Ctrl-C to the parent, and end when it does."""
    signal.signal(signal.SIGINT, signal.SIG_IGN)
    threading.Thread(target=_exit_after, args=(parent,), daemon=True).start()


def _exit_after(parent: int) -> None:
    """A parent that is killed outright cannot stop its workers."""
    first = os.getppid()
    while os.getppid() == first and (first == parent or os.name == "nt"):
        time.sleep(0.2)
    os._exit(1)
