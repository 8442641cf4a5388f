"""Where chunks are worked on: in this process, or in a pool of others.

A process that has a single thread, as the command does, can fork them safely, which spares each
its imports. Otherwise loky starts new interpreters that do not import the caller's script. Neither
needs a `__main__` guard.
"""

from __future__ import annotations

import ctypes
import dataclasses
import gc
import multiprocessing
import os
import signal
import threading
import time
from collections import deque
from collections.abc import Callable, Iterable, Iterator
from concurrent.futures import BrokenExecutor, Future
from contextlib import contextmanager, suppress
from importlib import import_module
from itertools import chain
from typing import TYPE_CHECKING, Any, TypeVar, cast

from tokenloom.building.handover import Parcel
from tokenloom.errors import TokenloomError
from tokenloom.options import Options
from tokenloom.reading.chunk import Chunk

if TYPE_CHECKING:
    from tokenloom.building.job import Job
    from tokenloom.tasks.base import Task

T = TypeVar("T")

_MOST_BY_DEFAULT = 16
# The processes are the parallelism. Threads within each would only compete.
_ONE_THREAD = {
    **dict.fromkeys(("RAYON_NUM_THREADS", "OMP_NUM_THREADS", "OPENBLAS_NUM_THREADS"), "1"),
    "TOKENIZERS_PARALLELISM": "false",
}
_M_TRIM_THRESHOLD, _M_MMAP_THRESHOLD = -1, -3


class Workers:
    def __init__(self, pool: Any = None, size: int = 1, forked: bool = False) -> None:
        self._pool, self._forked = pool, forked
        self._ahead = 2 * size if pool else 0

    def submit(self, function: Callable[..., T], job: Job, task: Task, *args: Any) -> Future[T]:
        """Run `function(job, task, *args)`. A worker makes its own `task`, once."""
        if self._pool is None:
            return done(function(job, task, *args))
        return self.call(_in_worker, function, job, *args)

    def call(self, function: Callable[..., T], *args: Any) -> Future[T]:
        if self._pool is None:
            return done(function(*args))
        sent, parcels = list(args), []
        for number, chunk in enumerate(args):
            if self._forked and isinstance(chunk, Chunk):
                parcels.append(Parcel(chunk.data))
                sent[number] = dataclasses.replace(chunk, data=cast(bytes, parcels[-1]))
        future: Future[T] = self._pool.submit(function, *sent)
        for parcel in parcels:
            future.add_done_callback(parcel.close)
        return future

    def in_order(self, futures: Iterable[Future[T]]) -> Iterator[T]:
        """Results in order. `futures` is drawn on only as fast as they finish, to bound memory."""
        waiting: deque[Future[T]] = deque()
        for future in futures:
            waiting.append(future)
            if len(waiting) > self._ahead:
                yield waiting.popleft().result()
        while waiting:
            yield waiting.popleft().result()


def done(value: T) -> Future[T]:
    future: Future[T] = Future()
    future.set_result(value)
    return future


@contextmanager
def start_workers(
    chunks: Iterator[Chunk], size: int, options: Options
) -> Iterator[tuple[Workers, Iterator[Chunk]]]:
    """Workers to suit an input of about `size` bytes, and its chunks again."""
    seen: list[Chunk] = []
    for chunk in chunks:
        seen.append(chunk)
        if len(seen) > 1 and (
            options.workers or sum(len(c.data) for c in seen) > options.shard_bytes
        ):
            break
    else:
        yield Workers(), iter(seen)
        return
    chunks = chain(seen, chunks)

    import loky

    count = options.workers or min(loky.cpu_count(), _MOST_BY_DEFAULT)
    if size and not options.workers:
        count = min(count, max(2, size // options.shard_bytes))
    if count == 1 or multiprocessing.current_process().daemon:
        yield Workers(), chunks
        return
    start: dict[str, Any] = {"env": _ONE_THREAD}
    if forked := _can_fork():
        start = {"context": multiprocessing.get_context("fork")}
        _keep_memory()
    earlier = set(threading.enumerate())
    pool = loky.ProcessPoolExecutor(count, initializer=_prepare, initargs=(os.getpid(),), **start)
    try:
        pool.submit(int)  # Starts them, so that they import while the tokenizer is fetched.
        yield Workers(pool, count, forked), chunks
    except BrokenExecutor as error:
        raise TokenloomError(
            "A worker process died, perhaps for lack of memory. Run the command again, with fewer "
            "--workers: it continues from the finished shards."
        ) from error
    finally:
        pool.shutdown(kill_workers=True)
        # loky's feeder frees the semaphores as it ends. Cut off by an exit, it reports a leak.
        for thread in set(threading.enumerate()) - earlier:
            if thread.name == "QueueFeederThread":
                thread.join(1)


def _can_fork() -> bool:
    # Where a process may not be inspected, its entry belongs to root, and no parcel would arrive.
    ours = hasattr(os, "memfd_create") and os.access(f"/proc/{os.getpid()}/fd", os.R_OK)
    return ours and len(os.listdir("/proc/self/task")) == 1


def _keep_memory() -> None:
    """Otherwise glibc hands each large array back to the system, and faults the next in again."""
    with suppress(OSError, AttributeError):
        mallopt = ctypes.CDLL("libc.so.6").mallopt
        mallopt(_M_MMAP_THRESHOLD, 32 << 20)
        mallopt(_M_TRIM_THRESHOLD, 128 << 20)


_tasks: dict[str, Task] = {}


def _in_worker(function: Callable[..., T], job: Job, *args: Any) -> T:
    if job.identity not in _tasks:
        _tasks[job.identity] = job.make_task()
    return function(job, _tasks[job.identity], *args)


def _prepare(parent: int) -> None:
    signal.signal(signal.SIGINT, signal.SIG_IGN)
    threading.Thread(target=_exit_after, args=(parent,), daemon=True).start()
    # Records hold no cycles, so the collector would only walk them again and again.
    gc.set_threshold(200_000)
    os.environ.update(_ONE_THREAD)
    _keep_memory()
    import_module("tokenloom.building.job")


def _exit_after(parent: int) -> None:
    """A parent that is killed outright cannot stop its workers."""
    first = os.getppid()
    while os.getppid() == first and (first == parent or os.name == "nt"):
        time.sleep(0.2)
    os._exit(1)
