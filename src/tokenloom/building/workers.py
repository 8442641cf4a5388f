"""Where chunks are worked on. This base does it in this process, and its subclasses in others."""

from __future__ import annotations

import tempfile
from collections import deque
from collections.abc import Callable, Iterable, Iterator, Mapping
from concurrent.futures import Future
from contextlib import ExitStack
from functools import partial
from pathlib import Path
from typing import TYPE_CHECKING, Any, TypeVar

from tokenloom.tokenizers.files import TokenizerFiles, read_folder

if TYPE_CHECKING:
    from tokenloom.building.encoder import Encoder
    from tokenloom.building.job import Job

T = TypeVar("T")

# The processes are the parallelism. Threads within each would only compete.
ONE_THREAD = {
    **dict.fromkeys(("RAYON_NUM_THREADS", "OMP_NUM_THREADS", "OPENBLAS_NUM_THREADS"), "1"),
    "TOKENIZERS_PARALLELISM": "false",
}


class Workers:
    ahead = 0
    """How many calls may be under way at once."""
    made: Mapping[str, Encoder] = {}
    """This process's encoder, by its job's identity."""

    def call(self, function: Callable[..., T], *args: Any) -> Future[T]:
        return done(function(*args))

    def submit(
        self, function: Callable[..., T], job: Job, encoder: Encoder, *args: Any
    ) -> Future[T]:
        """Run `function(job, encoder, *args)`. Another process makes its own encoder, once."""
        if not self.ahead:
            return self.call(function, job, encoder, *args)
        self.made = {job.identity: encoder}
        return self.call(_with_own_encoder, function, job, *args)

    def share(self, files: TokenizerFiles, stack: ExitStack) -> Callable[[], TokenizerFiles]:
        """A small function that gives `files` in any worker, until `stack` closes."""
        files.write(folder := Path(stack.enter_context(tempfile.TemporaryDirectory())))
        return partial(_read_from, folder, files.name)

    def in_order(self, futures: Iterable[Future[T]]) -> Iterator[T]:
        """Results in order. `futures` is drawn on only as fast as they finish, to bound memory."""
        waiting: deque[Future[T]] = deque()
        for future in futures:
            waiting.append(future)
            if len(waiting) > self.ahead:
                yield waiting.popleft().result()
        while waiting:
            yield waiting.popleft().result()


def done(value: T) -> Future[T]:
    future: Future[T] = Future()
    future.set_result(value)
    return future


own_encoders: dict[str, Encoder] = {}


def _with_own_encoder(function: Callable[..., T], job: Job, *args: Any) -> T:
    if job.identity not in own_encoders:
        own_encoders.clear()  # A cluster's worker may outlive many builds.
        own_encoders[job.identity] = job.make_encoder()
    return function(job, own_encoders[job.identity], *args)


def _read_from(folder: Path, name: str) -> TokenizerFiles:
    return TokenizerFiles(name, read_folder(folder, "**/*"))
