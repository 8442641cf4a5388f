"""File systems behind URLs, through fsspec, with failures tried again and then put in words."""

from __future__ import annotations

import os
from collections.abc import Callable
from typing import Any, TypeVar

from tokenloom.core.errors import StorageError, TokenloomError, UsageError
from tokenloom.core.extras import require

T = TypeVar("T")

_S3_SETTINGS = {
    "endpoint_url": ("AWS_ENDPOINT_URL_S3", "AWS_ENDPOINT_URL"),
    "key": ("AWS_ACCESS_KEY_ID",),
    "secret": ("AWS_SECRET_ACCESS_KEY",),
    "token": ("AWS_SESSION_TOKEN",),
}


def is_url(path: object) -> bool:
    return isinstance(path, str) and "://" in path


def settings_for(url: str) -> dict[str, Any]:
    """Stated in full, so that they can travel to a worker whose environment lacks them."""
    if not url.startswith(("s3://", "s3a://")):
        return {}
    require("s3fs", "s3", url)
    from fsspec.config import conf

    own = conf.get("s3", {})
    found = {
        key: value
        for key, names in _S3_SETTINGS.items()
        if (value := next(filter(None, map(os.environ.get, names)), None))
        # Keys that fsspec was given are not to be mixed with the environment's.
        and not own.keys()
        & ({"client_kwargs"} if key == "endpoint_url" else {"key", "profile", "anon"})
    }
    return {**found, **own, "use_listings_cache": False}


def filesystem_of(url: str, settings: dict[str, Any] | None = None) -> tuple[Any, str]:
    """The fsspec file system of a URL, and the path within it."""
    from fsspec.core import url_to_fs

    settings = settings_for(url) if settings is None else settings
    try:
        filesystem, path = url_to_fs(url, **settings)
    except (ImportError, ValueError) as error:
        raise UsageError(f"Cannot read {url}: {error}") from error
    return filesystem, path


def with_retries(url: str, action: Callable[[], T]) -> T:
    """Retry with backoff, for about 15 seconds, unless the answer was a plain no."""
    import tenacity

    retrying = tenacity.Retrying(
        retry=tenacity.retry_if_exception(_may_pass),
        stop=tenacity.stop_after_attempt(7),
        wait=tenacity.wait_exponential(multiplier=0.25) + tenacity.wait_random(0, 0.25),
        reraise=True,
    )
    try:
        return retrying(action)
    except (FileNotFoundError, TokenloomError):
        raise
    except Exception as error:  # Every driver has errors of its own.
        advice = "Check the address, the network and the keys."
        raise StorageError(f"Cannot use {url}: {str(error).rstrip('.')}.\n{advice}") from error


def _may_pass(error: BaseException) -> bool:
    final = isinstance(error, FileNotFoundError | PermissionError | TokenloomError)
    return isinstance(error, Exception) and not final and "Credentials" not in type(error).__name__
