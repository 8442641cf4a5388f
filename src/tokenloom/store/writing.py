"""Writing a store, so that at every moment the folder holds the old one, the new one, or none.

Every file is named after its content and appears whole, so a new store grows beside the old one,
and writing the manifest switches between them. On a local disk, builds take turns under a lock, and
the old files then go: whoever has them open keeps them. Behind a URL neither holds, so there a
build removes nothing, which is also why it needs no lock.
"""

from __future__ import annotations

import errno
import re
from collections.abc import Iterator
from concurrent.futures import Future, ThreadPoolExecutor
from contextlib import contextmanager, suppress

from tokenloom.core.errors import DataError, StorageError, UsageError
from tokenloom.store.files import write_whole
from tokenloom.store.folders import Folder, RemoteFolder
from tokenloom.store.leftovers import Leftovers
from tokenloom.store.locks import locked
from tokenloom.store.manifest import (
    MANIFEST,
    RECEIPTS,
    STAGES,
    VERSION,
    Manifest,
    Shard,
    read_manifest,
    receipt_file,
    stored_version,
)

LOCK = ".tokenloom-lock"
_OURS = re.compile(
    rf"\d{{6,}}-[0-9a-f]{{32}}\.arrow|tokenizer-[0-9a-f]{{16}}|{RECEIPTS}/[0-9a-f]{{32}}\.json"
    rf"|{STAGES}/[0-9a-f]{{16}}-[0-9a-f]{{32}}\.stage"
    rf"|({RECEIPTS}/|{STAGES}/|tokenizer-[0-9a-f]{{16}}/)?\.[0-9a-f]{{32}}\.partial"
)


@contextmanager
def claim(folder: Folder) -> Iterator[Draft]:
    """Hold a folder for one build. On a local disk, a second build waits here."""
    _check_is_ours(folder)
    try:
        with _holding(folder), ThreadPoolExecutor(1, "tokenloom-sync") as syncer:
            yield Draft(folder, syncer)
    except OSError as error:
        if error.errno in (errno.ENOSPC, errno.EDQUOT, errno.EFBIG):
            raise StorageError(
                f"There is no room to write {folder.name}: {error.strerror}.\n"
                "Make some, and run the command again: it continues from the finished shards."
            ) from error
        if error.errno in (errno.EROFS, errno.EACCES, errno.EPERM):
            raise StorageError(
                f"Cannot write {folder.name}: {error.strerror} ({error.filename}).\n"
                "Give --out a folder that is not read-only, and that you may write to."
            ) from error
        raise


def _check_is_ours(folder: Folder) -> None:
    try:
        names = folder.names()
    except NotADirectoryError:
        raise UsageError(f"{folder.name} is a file, and not a store. Choose a folder.") from None
    version = stored_version(folder) if MANIFEST in names else None
    if names and version is None and LOCK not in names:
        raise UsageError(f"{folder.name} exists and is not a store. Choose a new or empty folder.")
    if version is not None and version > VERSION:
        raise UsageError(f"{folder.name} is a store of a newer tokenloom. Choose another folder.")


@contextmanager
def _holding(folder: Folder) -> Iterator[None]:
    if isinstance(folder, RemoteFolder):
        folder.write(LOCK, b"")
        yield
        return
    created = not folder.exists()
    folder.path.mkdir(parents=True, exist_ok=True)
    with locked(folder.path / LOCK):
        before = own_files(folder)
        try:
            yield
        except (DataError, UsageError):
            # The next try reuses finished shards. Without several, leave no trace instead.
            if sum(name.endswith(".arrow") for name in own_files(folder) - before) > 1:
                raise
            _keep_only(folder, before)
            if not (before or MANIFEST in folder.names()):
                folder.remove(RECEIPTS)
                folder.remove(STAGES)
                folder.remove(LOCK)
                with suppress(OSError):
                    if created:
                        folder.path.rmdir()
            raise


class Draft:
    """A store that is being written."""

    def __init__(self, folder: Folder, syncer: ThreadPoolExecutor) -> None:
        self.folder, self._syncer = folder, syncer
        self._syncs: list[Future[None]] = []

    def leftovers(self) -> Leftovers:
        found, published = sorted(own_files(self.folder)), {}
        with suppress(DataError):
            published = read_manifest(self.folder).checksums
        shards: dict[str, list[str]] = {}
        for name in found:
            if name.endswith(".arrow"):
                shards.setdefault(name.removesuffix(".arrow").partition("-")[2], []).append(name)
        receipts = (name for name in found if name.endswith(".json"))
        return Leftovers({name: published.get(name) for name in receipts}, shards)

    def fsync_in_background(self, shard: Shard) -> None:
        """Have a shard reach the disk, which its worker had no time to wait for."""
        for name in filter(None, (shard.file, receipt_file(shard.key))):
            self._syncs.append(self._syncer.submit(self.folder.sync, name))

    def publish(self, manifest: Manifest) -> None:
        for sync in self._syncs:
            sync.result()
        if isinstance(folder := self.folder, RemoteFolder):
            folder.write(MANIFEST, manifest.encode())
            return
        for name in (*manifest.tokenizer_files, RECEIPTS, ""):
            folder.sync(name)
        write_whole(folder.path / MANIFEST, manifest.encode())
        folder.sync()
        _keep_only(folder, _still_used(folder, manifest))


def own_files(folder: Folder) -> set[str]:
    """All that a build may have written, but for the manifest and the lock."""
    names = folder.names()
    inner = [
        name
        for name in names
        if name in (RECEIPTS, STAGES) or re.fullmatch("tokenizer-[0-9a-f]{16}", name)
    ]
    return set(
        filter(_OURS.fullmatch, [*names, *(each for name in inner for each in folder.names(name))])
    )


def files_of(manifest: Manifest) -> set[str]:
    shards = {str(shard.file) for shard in manifest.written_shards}
    return {manifest.tokenizer.folder, *manifest.checksums, *shards}


def _still_used(folder: Folder, manifest: Manifest) -> set[str]:
    """The store's files, and the results of stages on input that it still has."""
    origins = {f"{STAGES}/{shard.stage_origin}" for shard in manifest.shards}
    results = (name for name in folder.names(STAGES) if name.partition("-")[0] in origins)
    return files_of(manifest).union(results)


def remove_unused(folder: Folder) -> int:
    """Remove what earlier builds have left, and say how many files and folders that was."""
    read_manifest(folder)
    with _holding(folder):
        return _keep_only(folder, _still_used(folder, read_manifest(folder)))


def _keep_only(folder: Folder, wanted: set[str]) -> int:
    for name in (unwanted := own_files(folder) - wanted):
        folder.remove(name)
    return len(unwanted)
