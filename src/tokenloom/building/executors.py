"""Choosing the workers for an input."""

from __future__ import annotations

import multiprocessing
from collections.abc import Iterator
from contextlib import AbstractContextManager, contextmanager, nullcontext
from itertools import chain

from tokenloom.building.interrupts import safe_interrupts
from tokenloom.building.workers import Workers
from tokenloom.core.options import Options
from tokenloom.reading.chunk import Chunk

_MOST_BY_DEFAULT = 16


@contextmanager
def start_workers(
    chunks: Iterator[Chunk], size: int, options: Options
) -> Iterator[tuple[Workers, Iterator[Chunk]]]:
    """Workers to suit an input of about `size` bytes, and its chunks again."""
    seen: list[Chunk] = []
    many = False
    for chunk in chunks:
        seen.append(chunk)
        large = options["workers"] or sum(len(each.data) for each in seen) > options["shard_bytes"]
        if many := bool(len(seen) > 1 and large):
            break
    with safe_interrupts(), _executor(many, size, options) as workers:
        yield workers, chain(seen, chunks)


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
