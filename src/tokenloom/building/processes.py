"""Workers on this machine, in loky's pool.

A process that has a single thread, as the command does, can fork them safely, and they inherit its
imports and its tokenizer. Otherwise loky starts new interpreters that do not import the caller's
script. Neither way needs a `__main__` guard.
"""

from __future__ import annotations

import gc
import multiprocessing
import os
import signal
import sys
import threading
import time
from collections.abc import Callable, Iterator
from concurrent.futures import BrokenExecutor, Future
from contextlib import contextmanager
from importlib import import_module
from typing import Any, TypeVar

import loky

from tokenloom.building.workers import ONE_THREAD, Workers
from tokenloom.core.errors import TokenloomError

T = TypeVar("T")


@contextmanager
def in_processes(count: int) -> Iterator[Workers]:
    workers = _Pool(count)
    try:
        if not _can_fork():
            workers.start()  # They import while the tokenizer is fetched.
        yield workers
    except BrokenExecutor as error:
        raise TokenloomError(
            "A worker process died, perhaps for lack of memory. Run the command again, with fewer "
            "--workers: it continues from the finished shards."
        ) from error
    finally:
        workers.stop()


class _Pool(Workers):
    def __init__(self, size: int) -> None:
        self._pool: Any = None
        self._size, self._forked, self.ahead = size, False, 2 * size
        self._earlier = set(threading.enumerate())

    def start(self) -> None:
        if not self._pool:
            self._forked = _can_fork()
            self._pool = loky.ProcessPoolExecutor(
                self._size,
                context=multiprocessing.get_context("fork") if self._forked else None,
                initializer=_prepare,
                initargs=(os.getpid(),),
                env=None if self._forked else ONE_THREAD,
            )
            self._pool.submit(int)

    def restart_to_inherit(self) -> bool:
        if self._forked:
            self.stop()
        return not self._pool and _can_fork()

    def call(self, function: Callable[..., T], *args: Any) -> Future[T]:
        self.start()
        future: Future[T] = self._pool.submit(function, *args)
        return future

    def stop(self) -> None:
        pool, self._pool = self._pool, None
        if pool:
            pool.shutdown(kill_workers=True)
        # loky's feeder frees the semaphores as it ends. Cut off by an exit, it reports a leak.
        for thread in set(threading.enumerate()) - self._earlier:
            if thread.name == "QueueFeederThread":
                thread.join(1)


def _can_fork() -> bool:
    try:
        return sys.platform == "linux" and len(os.listdir("/proc/self/task")) == 1
    except OSError:
        return False


def _prepare(parent: int) -> None:
    follow_parent(parent)
    # Records hold no cycles, so the collector would only walk them again and again.
    gc.set_threshold(200_000)
    gc.freeze()
    os.environ.update(ONE_THREAD)
    # glibc reuses large arrays' memory once it has seen such a block freed. Otherwise it hands each
    # back to the system, and faults the next in again.
    bytes(31 << 20)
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
