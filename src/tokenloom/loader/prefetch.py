"""Making batches ahead of the training loop, in the background."""

import math
import sys
import time
from collections import deque
from collections.abc import Iterator
from concurrent.futures import Future, ThreadPoolExecutor
from typing import TypeVar

T = TypeVar("T")

# A loop that is back sooner leaves the thread no time to get ahead, and only pays for handing over.
_WORTH_A_THREAD_SECONDS = 0.001


def prefetched(items: Iterator[T], ahead: int) -> Iterator[T]:
    """The same items, none of them None, made up to `ahead` early by a thread."""
    thread = ThreadPoolExecutor(1, "tokenloom-prefetch")
    waiting: deque[Future[T | None]] = deque()
    away, finalizing = math.inf, sys.is_finalizing
    try:
        while (item := waiting.popleft().result() if waiting else next(items, None)) is not None:
            while away > _WORTH_A_THREAD_SECONDS and len(waiting) < ahead:
                waiting.append(thread.submit(next, items, None))
            left = time.perf_counter()
            yield item
            away = time.perf_counter() - left
    finally:
        # At exit the thread has been joined, and the modules that this needs may be gone.
        if not finalizing():
            thread.shutdown(wait=False, cancel_futures=True)
