"""Workers on a Ray cluster, which schedules the calls and runs again any whose worker dies."""

from __future__ import annotations

import logging
import os
from collections.abc import Callable, Iterator, Mapping
from concurrent.futures import Future
from contextlib import ExitStack, contextmanager, suppress
from functools import partial
from typing import Any, TypeVar

from tokenloom.building.workers import ONE_THREAD, Shared, Workers
from tokenloom.core.errors import TokenloomError, UsageError
from tokenloom.core.extras import require

T = TypeVar("T")

_RETRIES = 5
QUIET: dict[str, Any] = {"logging_level": logging.ERROR, "log_to_driver": False}


@contextmanager
def on_ray(address: str | None, count: int | None) -> Iterator[Workers | None]:
    """None if no cluster is named or running. A connection of the caller's is used, and left."""
    ray = require("ray", "ray", "--executor ray")
    ours = not ray.is_initialized()
    if ours and not _connect(ray, address):
        yield None
        return
    workers = Cluster(ray, count, {})
    try:
        with in_words(ray):
            yield workers
    finally:
        workers.cancel()
        if ours:
            ray.shutdown()


@contextmanager
def in_words(ray: Any) -> Iterator[None]:
    try:
        yield
    except ray.exceptions.RayError as error:
        cause = str(error).strip().rpartition("\n")[2]
        advice = (
            "Every node needs this tokenloom. Run again: it continues from the finished shards."
        )
        raise TokenloomError(f"Ray gave up: {cause}\n{advice}") from error


def _connect(ray: Any, address: str | None) -> bool:
    address = address or os.environ.get("RAY_ADDRESS")
    if address == "local":  # Ray's word for a new cluster, which is for `own_cluster` to start.
        return False
    try:
        ray.init(address or "auto", **QUIET)
    except (ConnectionError, ValueError, RuntimeError) as error:
        if address:
            raise UsageError(f"Cannot reach Ray at {address}: {error}") from None
        return False
    return True


class Cluster(Workers):
    """`environment` is set in each worker."""

    def __init__(self, ray: Any, count: int | None, environment: dict[str, str]) -> None:
        self._ray, self._environment = ray, ONE_THREAD | environment
        self._run = ray.remote(_run).options(max_retries=_RETRIES, scheduling_strategy="SPREAD")
        self._running: set[Any] = set()
        self.ahead = 2 * (count or max(int(ray.cluster_resources().get("CPU", 1)), 1))

    def call(self, function: Callable[..., T], *args: Any) -> Future[T]:
        reference, future = self._run.remote(self._environment, function, *args), Future[T]()
        self._running.add(reference)

        def finish(theirs: Future[tuple[T, Exception | None]]) -> None:
            self._running.discard(reference)
            if error := theirs.exception() or theirs.result()[1]:
                future.set_exception(error)
            else:
                future.set_result(theirs.result()[0])

        reference.future().add_done_callback(finish)
        return future

    def share(self, files: Mapping[str, bytes], stack: ExitStack) -> Shared:
        return partial(_get, self._ray.put(files))

    def cancel(self) -> None:
        """Nothing may go on writing once the build has ended."""
        for reference in (running := list(self._running)):
            self._ray.cancel(reference, force=True)
        with suppress(self._ray.exceptions.RayError):
            self._ray.wait(running, num_returns=len(running), timeout=10) if running else None


def _run(
    environment: dict[str, str], function: Callable[..., T], *args: Any
) -> tuple[T | None, Exception | None]:
    """An error meant for the user is returned, since Ray would wrap it in a traceback."""
    os.environ.update(environment)
    try:
        return function(*args), None
    except (TokenloomError, OSError) as error:
        return None, error


def _get(reference: Any) -> Any:
    return require("ray", "ray", "A worker").get(reference)
