"""Where splits are worked on. This base does it in this process, and its subclasses in others."""

from __future__ import annotations

import tempfile
from collections import deque
from collections.abc import Callable, Iterable, Iterator, Mapping
from concurrent.futures import Future
from contextlib import ExitStack
from dataclasses import dataclass, field
from functools import lru_cache, partial
from pathlib import Path
from typing import Any, Generic, TypeVar, cast

T = TypeVar("T")
Item = TypeVar("Item")
Shared = Callable[[], Mapping[str, bytes]]
"""A small function that gives some files in any worker."""

_THREADS = "RAYON_NUM_THREADS", "OMP_NUM_THREADS", "OPENBLAS_NUM_THREADS", "FASTOKENS_BPE_THREADS"
# The processes are the parallelism. Threads within each would only compete.
ONE_THREAD = {**dict.fromkeys(_THREADS, "1"), "TOKENIZERS_PARALLELISM": "false"}


@dataclass(frozen=True)
class SharedValue(Generic[T]):
    """Travels to workers in place of a large value. Each process fetches and decodes that once."""

    key: str
    decode: Callable[[Mapping[str, bytes]], T] = field(compare=False)
    fetch: Shared = field(compare=False)

    def get(self) -> T:
        return cast(T, _decoded(self))


@lru_cache(1)
def _decoded(shared: SharedValue[Any]) -> Any:
    return shared.decode(shared.fetch())


class Workers:
    ahead = 0
    """How many calls may be under way at once."""

    def start(self) -> None:
        """Start any processes that are not running."""

    def restart_to_inherit(self) -> bool:
        """Have later calls find what this process holds at the next `start`, if they can."""
        return not self.ahead

    def call(self, function: Callable[..., T], *args: Any) -> Future[T]:
        return done(function(*args))

    def share(self, files: Mapping[str, bytes], stack: ExitStack) -> Shared:
        """They can be had until `stack` closes."""
        folder = Path(stack.enter_context(tempfile.TemporaryDirectory()))
        for number, content in enumerate(files.values()):
            (folder / str(number)).write_bytes(content)
        return partial(_read_from, folder, list(files))

    def in_order(
        self, submit: Callable[[Item], Future[T]], items: Iterable[Item]
    ) -> Iterator[tuple[Item, T]]:
        """Each item with its result. They are drawn as fast as they finish, to bound memory."""
        waiting: deque[tuple[Item, Future[T]]] = deque()
        for item in items:
            waiting.append((item, submit(item)))
            if len(waiting) > self.ahead:
                item, future = waiting.popleft()
                yield item, future.result()
        while waiting:
            item, future = waiting.popleft()
            yield item, future.result()


def done(value: T) -> Future[T]:
    future: Future[T] = Future()
    future.set_result(value)
    return future


def _read_from(folder: Path, names: list[str]) -> dict[str, bytes]:
    return {name: (folder / str(number)).read_bytes() for number, name in enumerate(names)}
