"""Choosing the workers for an input."""

from __future__ import annotations

import math
import multiprocessing
from collections.abc import Iterator
from contextlib import AbstractContextManager, contextmanager, nullcontext

from tokenloom.building.interrupts import safe_interrupts
from tokenloom.building.workers import Workers
from tokenloom.core.options import Options
from tokenloom.reading.lookahead import Lookahead

_MOST_BY_DEFAULT = 16


@contextmanager
def start_workers(reading: Lookahead, options: Options) -> Iterator[tuple[Workers, float]]:
    """Workers to suit an input, and about how many bytes it has. Those of a pipe may be endless."""
    size = sum(each.size for each in reading.inputs)
    many, expected = size > options["shard_bytes"], float(size)
    if not many:
        many, expected = _by_peeking(reading, options)
    with workers_for(many, size, options) as workers:
        yield workers, expected


@contextmanager
def workers_for(many: bool, size: int, options: Options) -> Iterator[Workers]:
    """For `size` bytes, in `many` shards or in one."""
    with safe_interrupts(), _executor(many, size, options) as workers:
        yield workers


def _by_peeking(reading: Lookahead, options: Options) -> tuple[bool, float]:
    count, size = 0, 0
    for count, (chunk, _) in enumerate(reading.peek(), 1):
        size += len(chunk.data)
        if count > 1 and size > options["shard_bytes"]:
            return True, math.inf
    return bool(count > 1 and options["workers"]), size


def _executor(many: bool, size: int, options: Options) -> AbstractContextManager[Workers]:
    if options["executor"] == "ray":
        return _ray_workers(options)
    if not many or options["workers"] == 1 or multiprocessing.current_process().daemon:
        return nullcontext(Workers())

    from loky import cpu_count

    from tokenloom.building.processes import in_processes

    useful = max(2, size // options["shard_bytes"]) if size else _MOST_BY_DEFAULT
    count = options["workers"] or min(cpu_count(), _MOST_BY_DEFAULT, useful)
    return in_processes(count) if count > 1 else nullcontext(Workers())


@contextmanager
def _ray_workers(options: Options) -> Iterator[Workers]:
    from tokenloom.building.cluster import on_ray
    from tokenloom.building.own_cluster import own_cluster

    with (
        on_ray(options["ray_address"], options["workers"]) as running,
        nullcontext(running) if running else own_cluster(options["workers"]) as workers,
    ):
        yield workers
