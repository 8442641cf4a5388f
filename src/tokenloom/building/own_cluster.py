"""A Ray cluster of this machine alone, which contacts nothing outside 127.0.0.1.

Ray reads the settings for that from the environment, some of them as it is imported. So a relay
process starts the cluster and is its driver, and the caller's own process stays as it was.
"""

from __future__ import annotations

import itertools
import os
import site
import tempfile
from collections.abc import Callable, Iterator
from concurrent.futures import Future
from contextlib import ExitStack, contextmanager
from pathlib import Path
from typing import Any, TypeVar

import loky

from tokenloom.building.cluster import QUIET, Cluster, in_words
from tokenloom.building.processes import follow_parent
from tokenloom.building.workers import Workers

T = TypeVar("T")
_SETTINGS = {
    "RAY_ENABLE_WINDOWS_OR_OSX_CLUSTER": "0",  # On every system, this keeps Ray on 127.0.0.1.
    "RAY_USAGE_STATS_ENABLED": "0",
}
_HOME = "USERPROFILE" if os.name == "nt" else "HOME"


@contextmanager
def own_cluster(count: int | None) -> Iterator[Workers]:
    with tempfile.TemporaryDirectory() as home:
        # Unless its home has this file, Ray asks the clouds' metadata addresses which it is on.
        Path(home, "ray_bootstrap_config.yaml").write_text("{}")
        settings = _SETTINGS | {"PYTHONUSERBASE": site.getuserbase()}
        relay = loky.ProcessPoolExecutor(
            1, initializer=follow_parent, initargs=(os.getpid(),), env=settings
        )
        with relay, ExitStack() as stack:
            stack.callback(lambda: relay.submit(_stop).result())
            yield _Relayed(relay, relay.submit(_start, home, count).result())


class _Relayed(Workers):
    def __init__(self, relay: Any, ahead: int) -> None:
        self._relay, self.ahead = relay, ahead
        self._tickets = itertools.count()

    def call(self, function: Callable[..., T], *args: Any) -> Future[T]:
        ticket = next(self._tickets)
        self._relay.submit(_hand_over, ticket, function, *args).result()
        return _Claim(lambda: self._relay.submit(_wait_for, ticket).result())


class _Claim(Future[T]):
    """The relay does one thing at a time, so it waits for a result only once that is needed."""

    def __init__(self, fetch: Callable[[], T]) -> None:
        super().__init__()
        self._fetch = fetch

    def result(self, timeout: float | None = None) -> T:
        return self._fetch()


# The rest runs in the relay.
_clusters: list[Cluster] = []
_calls: dict[int, Future[Any]] = {}


def _start(home: str, count: int | None) -> int:
    import ray

    own = {_HOME: str(Path.home())}  # Workers may need the keys that are kept there.
    os.environ[_HOME] = home
    with in_words(ray):
        ray.init("local", include_dashboard=False, **QUIET)
    _clusters.append(Cluster(ray, count, own))
    return _clusters[0].ahead


def _hand_over(ticket: int, function: Callable[..., Any], *args: Any) -> None:
    _calls[ticket] = _clusters[0].call(function, *args)


def _wait_for(ticket: int) -> Any:
    import ray

    with in_words(ray):
        return _calls.pop(ticket).result()


def _stop() -> None:
    import ray

    for cluster in _clusters:
        cluster.cancel()
    ray.shutdown()
