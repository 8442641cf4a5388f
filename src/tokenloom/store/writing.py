"""Writing a store, so that at every moment the folder holds the old one, the new one, or none.

Every file is named after its content and renamed into place, so a new store grows beside the old
one. Renaming the manifest switches between them; only then is what the old one used removed.
"""

from __future__ import annotations

import os
import re
import shutil
import uuid
from collections.abc import Iterator
from concurrent.futures import Future, ThreadPoolExecutor
from contextlib import contextmanager, suppress
from pathlib import Path

import msgspec
from filelock import FileLock
from xxhash import xxh3_128_hexdigest

from tokenloom.errors import DataError, UsageError
from tokenloom.store.manifest import (
    MANIFEST,
    RECEIPTS,
    VERSION,
    Manifest,
    Receipt,
    Shard,
    receipt_file,
    stored_version,
)

_LOCK = ".tokenloom-lock"
_OURS = re.compile(
    rf"\d{{6,}}-[0-9a-f]{{32}}\.arrow|tokenizer-[0-9a-f]{{16}}|{RECEIPTS}/[0-9a-f]{{32}}\.json"
    rf"|({RECEIPTS}/)?\.[0-9a-f]{{32}}\.partial"
)


def checksum(data: bytes | memoryview) -> str:
    return xxh3_128_hexdigest(data)


def shard_file(number: int, key: str) -> str:
    return f"{number:06}-{key}.arrow"


@contextmanager
def replacing(path: Path) -> Iterator[Path]:
    """A file to write, which takes the place of `path` only if the block ends well."""
    if path.is_dir():
        raise UsageError(f"{path} is a folder. Name the file to write.")
    path.parent.mkdir(parents=True, exist_ok=True)
    partial = path.with_name(f".{uuid.uuid4().hex}.partial")
    try:
        yield partial
        os.replace(partial, path)
    finally:
        partial.unlink(missing_ok=True)


def write_whole(path: Path, data: bytes | memoryview, *, durable: bool = True) -> None:
    """Write a file, unless it already holds just that. `durable` waits for the disk."""
    if path.is_file() and path.stat().st_size == len(data) and path.read_bytes() == bytes(data):
        return
    with replacing(path) as partial, partial.open("wb") as file:
        file.write(data)
        if durable:
            file.flush()
            os.fsync(file.fileno())


@contextmanager
def claim(folder: Path) -> Iterator[Draft]:
    """Hold a folder for one build. A second build waits here."""
    version = stored_version(folder)
    empty = not folder.exists() or (folder.is_dir() and not any(folder.iterdir()))
    if not empty and version is None and not (folder / _LOCK).exists():
        raise UsageError(f"{folder} exists and is not a store. Choose a new or empty folder.")
    if version is not None and version > VERSION:
        raise UsageError(f"{folder} is a store of a newer tokenloom. Choose another folder.")
    created = not folder.exists()
    folder.mkdir(parents=True, exist_ok=True)
    with FileLock(folder / _LOCK):
        draft = Draft(folder)
        try:
            yield draft
        except (DataError, UsageError):
            # After a crash the finished shards are worth keeping. After a refusal they are not.
            if not draft.discard():
                (folder / _LOCK).unlink(missing_ok=True)
                with suppress(OSError):
                    (folder / RECEIPTS).rmdir()
                if created:
                    with suppress(OSError):
                        folder.rmdir()
            raise


class Draft:
    """A store that is being written."""

    def __init__(self, folder: Path) -> None:
        self.folder = folder.absolute()
        self._found = set(self._own_files())
        self._by_key = {name[-38:-6]: name for name in self._found if name.endswith(".arrow")}
        self._syncer = ThreadPoolExecutor(1, "tokenloom-sync")
        self._syncs: list[Future[None]] = []

    def finished(self, number: int, key: str) -> Receipt | None:
        """The receipt of a shard that an earlier build left intact, which is now shard `number`."""
        try:
            receipt = msgspec.json.decode(
                (self.folder / receipt_file(key)).read_bytes(), type=Receipt
            )
            if not receipt.shard.examples:
                return receipt
            data = (self.folder / self._by_key[key]).read_bytes()
        except (OSError, KeyError, msgspec.DecodeError):
            return None
        if checksum(data) != receipt.shard.checksum:
            return None
        if (name := shard_file(number, key)) != self._by_key[key]:
            write_whole(self.folder / name, data)
        return receipt

    def secure(self, shard: Shard) -> None:
        """Have a shard reach the disk, which its worker had no time to wait for."""
        for name in filter(None, (shard.file, receipt_file(shard.key))):
            self._syncs.append(self._syncer.submit(_sync, self.folder / name))

    def publish(self, manifest: Manifest) -> None:
        for sync in self._syncs:
            sync.result()
        write_whole(self.folder / MANIFEST, manifest.encode())
        self._keep_only(_files_of(manifest))

    def discard(self) -> bool:
        """Remove what this build wrote, and say whether anything else is left."""
        self._keep_only(self._found)
        return bool(self._found) or (self.folder / MANIFEST).exists()

    def _own_files(self) -> list[str]:
        paths = [*self.folder.glob("*"), *self.folder.glob(f"{RECEIPTS}/*")]
        names = (path.relative_to(self.folder).as_posix() for path in paths)
        return [name for name in names if _OURS.fullmatch(name)]

    def _keep_only(self, wanted: set[str]) -> None:
        for name in self._own_files():
            if name not in wanted:
                path = self.folder / name
                with suppress(OSError):  # Windows keeps a file that a loader has open.
                    shutil.rmtree(path) if path.is_dir() else path.unlink()


def _sync(path: Path) -> None:
    with path.open("rb+") as file:
        os.fsync(file.fileno())


def _files_of(manifest: Manifest) -> set[str]:
    shards = {shard.file for shard in manifest.shards if shard.file}
    return {manifest.tokenizer.folder, *manifest.checksums, *shards}
