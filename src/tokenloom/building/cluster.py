"""Workers on a Ray cluster, which schedules the calls and runs again any whose worker dies."""

from __future__ import annotations

import logging
import os
from collections.abc import Callable, Iterator
from concurrent.futures import Future
from contextlib import ExitStack, contextmanager, suppress
from functools import partial
from typing import Any, TypeVar

from tokenloom.building.workers import ONE_THREAD, Workers
from tokenloom.errors import TokenloomError, UsageError
from tokenloom.extras import require
from tokenloom.tokenizers.files import TokenizerFiles

T = TypeVar("T")

_RETRIES = 5
_QUIET = {"logging_level": logging.ERROR, "log_to_driver": False}


@contextmanager
def on_ray(address: str | None, count: int | None) -> Iterator[Workers]:
    """A connection that the caller has already made is used, and left open."""
    os.environ.setdefault("RAY_USAGE_STATS_ENABLED", "0")
    ray = require("ray", "ray", "--executor ray")
    if ours := not ray.is_initialized():
        _connect(ray, address)
    workers = _Cluster(ray, count)
    try:
        yield workers
    except ray.exceptions.RayError as error:
        cause = str(error).strip().rpartition("\n")[2]
        advice = (
            "Every node needs this tokenloom. Run again: it continues from the finished shards."
        )
        raise TokenloomError(f"Ray gave up: {cause}\n{advice}") from error
    finally:
        workers.cancel()
        if ours:
            ray.shutdown()


def _connect(ray: Any, address: str | None) -> None:
    try:
        ray.init(address or "auto", **_QUIET)
    except (ConnectionError, ValueError, RuntimeError) as error:
        if address or os.environ.get("RAY_ADDRESS"):
            raise UsageError(f"Cannot reach Ray at {address or 'RAY_ADDRESS'}: {error}") from None
        # This is how Ray is told to keep a cluster of one machine on 127.0.0.1.
        os.environ[ray._private.ray_constants.ENABLE_RAY_CLUSTERS_ENV_VAR] = "0"
        ray._private.ray_constants.ENABLE_RAY_CLUSTER = False
        ray.init("local", include_dashboard=False, **_QUIET)


class _Cluster(Workers):
    def __init__(self, ray: Any, count: int | None) -> None:
        self._ray = ray
        self._run = ray.remote(_run).options(max_retries=_RETRIES, scheduling_strategy="SPREAD")
        self._running: set[Any] = set()
        self.ahead = 2 * (count or max(int(ray.cluster_resources().get("CPU", 1)), 1))

    def call(self, function: Callable[..., T], *args: Any) -> Future[T]:
        reference, future = self._run.remote(function, *args), Future[T]()
        self._running.add(reference)

        def finish(theirs: Future[tuple[T, Exception | None]]) -> None:
            self._running.discard(reference)
            if error := theirs.exception() or theirs.result()[1]:
                future.set_exception(error)
            else:
                future.set_result(theirs.result()[0])

        reference.future().add_done_callback(finish)
        return future

    def share(self, files: TokenizerFiles, stack: ExitStack) -> Callable[[], TokenizerFiles]:
        return partial(_get, self._ray.put(files))

    def cancel(self) -> None:
        """Nothing may go on writing once the build has ended."""
        for reference in (running := list(self._running)):
            self._ray.cancel(reference, force=True)
        with suppress(self._ray.exceptions.RayError):
            self._ray.wait(running, num_returns=len(running), timeout=10) if running else None


def _run(function: Callable[..., T], *args: Any) -> tuple[T | None, Exception | None]:
    """An error meant for the user is returned, since Ray would wrap it in a traceback."""
    os.environ.update(ONE_THREAD)
    try:
        return function(*args), None
    except (TokenloomError, OSError) as error:
        return None, error


def _get(reference: Any) -> Any:
    return require("ray", "ray", "A worker").get(reference)
