"""A tokenizer's files from the Hugging Face hub, as `NAME` or `NAME@REVISION`."""

from __future__ import annotations

from collections.abc import Sequence
from contextlib import suppress
from pathlib import Path
from typing import Any

import huggingface_hub
from huggingface_hub import errors, hf_hub_download, snapshot_download, try_to_load_from_cache
from huggingface_hub.utils import tqdm  # type: ignore[attr-defined]

from tokenloom.core.errors import UsageError


class _Silent(tqdm):
    monitor_interval = 0  # Its thread would stay, and rule out forking.

    def __init__(self, *args: Any, **options: Any) -> None:
        super().__init__(*args, **options | {"disable": True})  # type: ignore[no-untyped-call]


def download(name: str, patterns: Sequence[str]) -> Path:
    """The folder of the files, whose own name is their commit."""
    model, _, revision = name.partition("@")
    try:
        return Path(
            snapshot_download(
                model, revision=revision or None, allow_patterns=[*patterns], tqdm_class=_Silent
            )
        )
    except Exception as error:  # Its errors have no base in common.
        raise UsageError(_in_words(model, revision, error)) from error


def is_known_absent(name: str, folder: Path, file: str) -> bool:
    """Whether the model has no such file. Offline, the cache may only never have been given it."""
    model, commit = name.partition("@")[0], folder.name
    if try_to_load_from_cache(model, file, revision=commit) is not None:
        return True
    # Later releases of the client keep the list of a model's files.
    with suppress(Exception):
        listed = huggingface_hub.get_cached_repo_tree(model, revision=commit)
        return file not in (each.path for each in listed)
    try:
        hf_hub_download(model, file, revision=commit)
    except (errors.EntryNotFoundError, errors.HfHubHTTPError) as error:
        answers = (getattr(each, "response", None) for each in (error, error.__cause__))
        return any(each is not None and each.status_code == 404 for each in answers)
    return False


def _in_words(model: str, revision: str, error: BaseException) -> str:
    cause = str(error).strip().partition("\n")[0]
    access = (
        f"ask for access at https://huggingface.co/{model}, and then run `hf auth login` with "
        "a token that may read it."
    )
    if any(isinstance(each, errors.GatedRepoError) for each in (error, error.__cause__)):
        return f"The model {model} is gated: {access}"
    if isinstance(error, errors.RevisionNotFoundError):
        return f"The model {model} has no revision {revision!r}. Name a branch, tag or commit."
    return (
        f"Cannot find the tokenizer {model}: it is no file or folder, and the hub did not give "
        f"it.\n{cause}\nCheck the name. If the model is gated, {access}"
    )
