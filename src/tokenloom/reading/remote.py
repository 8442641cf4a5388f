"""File systems behind URLs, through fsspec, with failures tried again and then put in words."""

from __future__ import annotations

import os
import random
import time
from collections.abc import Callable
from typing import Any, TypeVar

from tokenloom.errors import StorageError, TokenloomError, UsageError
from tokenloom.extras import require

T = TypeVar("T")

_PAUSES = 0.25, 0.5, 1, 2, 4, 8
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


def patiently(url: str, action: Callable[[], T]) -> T:
    """Try again after ever longer pauses, unless the answer was a plain no."""
    pauses = iter(_PAUSES)
    while True:
        try:
            return action()
        except (FileNotFoundError, TokenloomError):
            raise
        except Exception as error:  # Every driver has errors of its own.
            final = isinstance(error, PermissionError) or "Credentials" in type(error).__name__
            if final or (pause := next(pauses, None)) is None:
                advice = "Check the address, the network and the keys."
                raise StorageError(
                    f"Cannot use {url}: {str(error).rstrip('.')}.\n{advice}"
                ) from error
            time.sleep(pause * random.uniform(0.5, 1.5))
