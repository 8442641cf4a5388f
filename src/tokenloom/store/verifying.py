"""`verify` and `prune`: checking every byte of a store, and clearing what it no longer uses."""

from __future__ import annotations

import os
from concurrent.futures import ThreadPoolExecutor
from contextlib import suppress
from functools import partial

import msgspec

from tokenloom.core.errors import DataError, Finding, plural
from tokenloom.store.files import checksum
from tokenloom.store.folders import Folder, folder_at
from tokenloom.store.manifest import MANIFEST, Manifest, manifest_text, read_manifest
from tokenloom.store.store import Store
from tokenloom.store.view_files import is_view
from tokenloom.store.writing import remove_unused

_THREADS = 8


def verify(store: Store | str | os.PathLike[str]) -> dict[str, int]:
    """Check every byte of a store against its checksums.

    Args:
        store: A store, or its path.

    Returns:
        The counts of its `files` and `bytes`.

    Raises:
        DataError: Naming each file that is missing or has changed.

    Examples:
        >>> size = tokenloom.verify("chats.store")["bytes"]
    """
    folder = _folder_of(store)
    manifest = read_manifest(folder)
    if not _is_sealed(text := manifest_text(folder), manifest):
        raise DataError("", [_fault(folder, MANIFEST, "does not match its checksum")])
    expected = {str(shard.file): shard.checksum for shard in manifest.written_shards}
    expected |= manifest.checksums
    with ThreadPoolExecutor(_THREADS) as threads:
        results = list(threads.map(partial(_check, folder), expected, expected.values()))
    counts = {"files": len(results) + 1, "bytes": len(text) + sum(size for size, _ in results)}
    if faults := [fault for _, fault in results if fault]:
        summary = f"{plural(len(faults), 'bad file')} of {counts['files']:,}."
        raise DataError(f"{summary} Building again redoes only those.", faults, counts)
    return counts


def prune(store: Store | str | os.PathLike[str]) -> int:
    """Remove what earlier builds left in a remote store.

    No build may be running, and no loader may have an earlier version open.

    Args:
        store: A store, or its URL.

    Returns:
        The count of files that were removed.

    Examples:
        >>> removed = tokenloom.prune("s3://corpus/chats.store")
    """
    return remove_unused(_folder_of(store))


def _folder_of(store: Store | str | os.PathLike[str]) -> Folder:
    """A view's is its store's."""
    if isinstance(store, Store):
        return store.folder
    return Store(store).folder if is_view(store) else folder_at(store)


def _is_sealed(text: bytes, manifest: Manifest) -> bool:
    if not manifest.seal:  # It is from before seals, unless the seal's own key is what is damaged.
        with suppress(msgspec.DecodeError, UnicodeError):
            return set(msgspec.json.decode(text)) <= set(Manifest.__struct_fields__) - {"seal"}
        return False
    return checksum(text.replace(manifest.seal.encode(), b"")) == manifest.seal


def _check(folder: Folder, name: str, expected: str) -> tuple[int, Finding | None]:
    try:
        data = folder.read(name)
    except FileNotFoundError:
        return 0, _fault(folder, name, "is missing")
    intact = checksum(data) == expected
    return len(data), None if intact else _fault(folder, name, "does not match its checksum")


def _fault(folder: Folder, name: str, what: str) -> Finding:
    return Finding("error", "damaged-store", f"{folder.name}/{name}", None, f"the file {what}")
