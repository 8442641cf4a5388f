"""A store's files, open for reading: mapped if they are local, or else fetched when needed."""

from __future__ import annotations

from collections import OrderedDict
from collections.abc import Iterable, Sequence
from concurrent.futures import ThreadPoolExecutor
from contextlib import suppress
from functools import cached_property
from typing import Any, cast
from weakref import WeakKeyDictionary

import pyarrow as pa

from tokenloom.core.arrays import Array, offsets_of
from tokenloom.core.errors import DataError, StorageError
from tokenloom.store.cache import Cache
from tokenloom.store.files import checksum
from tokenloom.store.folders import Folder, RemoteFolder
from tokenloom.store.manifest import Manifest, Shard, cannot_read, damaged, read_manifest
from tokenloom.store.shard import ShardData, index_size, read_index

_THREADS = 16
_MOST_KEPT_OPEN = 4096
_MOST_MAPPED_AT_ONCE = 4096
_MOST_MAPPED = 32_768  # Linux allows a process twice as many.
_mapped_at_once: WeakKeyDictionary[LocalFiles, int] = WeakKeyDictionary()


def open_files(folder: Folder) -> LocalFiles | RemoteFiles:
    manifest = read_manifest(folder)
    while True:
        try:
            return (RemoteFiles if isinstance(folder, RemoteFolder) else LocalFiles)(
                folder, manifest
            )
        except DataError:
            # A build may have replaced the store since its manifest was read.
            before, manifest = manifest, read_manifest(folder)
            if manifest == before:
                raise


def _missing(folder: Folder, manifest: Manifest, name: str) -> DataError:
    with suppress(DataError):
        if read_manifest(folder) != manifest:
            message = "the store was rebuilt: open it again\nThe files of this version are gone."
            return DataError.at(folder.name, "rebuilt-store", message)
    return damaged(folder, f"{name} is missing.")


class LocalFiles:
    """All but the receipts are mapped at once, so that they outlive a rebuild.

    A process does that for a few thousand shards. Past those, each is mapped when it is first used.
    """

    def __init__(self, folder: Folder, manifest: Manifest) -> None:
        self.folder, self.manifest = folder, manifest
        self._mapped: dict[str, memoryview] = {}
        self._mapped = {name: self.read(name) for name in manifest.tokenizer_files}
        self._open: dict[str, ShardData] = {}
        entries = manifest.written_shards
        if len(entries) + sum(_mapped_at_once.copy().values()) <= _MOST_MAPPED_AT_ONCE:
            self.shards = list(map(self._shard, entries))
            _mapped_at_once[self] = len(entries)
        else:
            _mapped_at_once[self] = 0
            self.shards = cast(list[ShardData], [_ClosedShard(self, entry) for entry in entries])

    def read(self, name: str) -> memoryview:
        try:
            return self._mapped[name] if name in self._mapped else self.folder.read(name)
        except FileNotFoundError:
            raise _missing(self.folder, self.manifest, name) from None
        except StorageError:
            raise
        except OSError as error:
            raise cannot_read(self.folder, name, error) from error

    def load_indexes(self, shards: Sequence[Any]) -> None:
        """Does nothing: a local store's indexes are memory-mapped with their shards."""

    def data_of(self, shard: Shard) -> ShardData:
        if (data := self._open.get(str(shard.file))) is None:
            if sum(len(files._open) for files in _mapped_at_once.copy()) >= _MOST_MAPPED:
                for files in _mapped_at_once.copy():
                    files._open = {}
            data = self._open[str(shard.file)] = self._shard(shard)
        return data

    def close(self, shard: Shard) -> None:
        self._open.pop(str(shard.file), None)

    def _shard(self, shard: Shard) -> ShardData:
        if len(data := self.read(str(shard.file))) != shard.bytes:
            raise damaged(
                self.folder, f"{shard.file} has {len(data):,} bytes, not {shard.bytes:,}."
            )
        try:
            opened = ShardData(data)
        except (
            OSError,
            KeyError,
            ValueError,
            TypeError,
            StopIteration,
            pa.ArrowException,
        ) as error:
            raise damaged(self.folder, f"{shard.file} cannot be read: {error}") from None
        fields = self.manifest.fields or ()
        stated = {
            each.name for each in fields if each.name in opened.columns or not each.is_optional
        }
        if missing := stated ^ opened.columns.keys():
            raise damaged(self.folder, f"{shard.file} and the manifest disagree on {min(missing)}.")
        if len(opened.lengths) != shard.examples:
            raise damaged(
                self.folder, f"{shard.file} has not the {shard.examples:,} examples stated."
            )
        return opened


class VerifyingFiles:
    """A local store's files, with each shard checked against the manifest when first used."""

    def __init__(self, files: LocalFiles) -> None:
        self.folder, self.manifest = files.folder, files.manifest
        self.read, self.load_indexes, self.close = files.read, files.load_indexes, files.close
        entries = self.manifest.written_shards
        self._unchecked = {
            entry.file: data for entry, data in zip(entries, files.shards, strict=True)
        }
        self._checked: dict[str | None, ShardData] = {}
        self.shards = cast(list[ShardData], [_LazyShard(self, entry) for entry in entries])

    def index_of(self, shard: Shard) -> tuple[Array, ...]:
        data = self._unchecked[shard.file]
        start, expected = shard.index or (0, None)
        if checksum(data.bytes[start : start + index_size(shard.examples)]) != expected:
            self.data_of(shard)
        return data.lengths, data.targets, data.hashes, data.lines

    def data_of(self, shard: Shard) -> ShardData:
        if shard.file not in self._checked:
            if checksum((data := self._unchecked[shard.file]).bytes) != shard.checksum:
                raise damaged(self.folder, f"{shard.file} does not match its checksum.")
            self._checked[shard.file] = data
        return self._checked[shard.file]


class RemoteFiles:
    """Whatever is fetched is checked against the manifest, and kept in the machine's cache."""

    def __init__(self, folder: Any, manifest: Manifest) -> None:
        self.folder: RemoteFolder = folder
        self.manifest, self.cache = manifest, Cache.from_environment()
        lazy = [_LazyShard(self, shard) for shard in manifest.written_shards]
        self.shards = cast(list[ShardData], lazy)
        self._open: OrderedDict[str, ShardData] = OrderedDict()
        # An open file keeps its room on the disk, even once the cache has let it go.
        largest = max([1, *(shard.bytes for shard in manifest.shards)])
        self._most_open = min(self.cache.limit // 4 // largest + 1, _MOST_KEPT_OPEN)

    def read(self, name: str) -> memoryview:
        return self._fetch(name, self.manifest.checksums.get(name, ""))

    def close(self, shard: Shard) -> None:
        self._open.pop(shard.key, None)

    def load_indexes(self, shards: Sequence[Any]) -> None:
        if waiting := [shard for shard in shards if "index" not in vars(shard)]:
            with ThreadPoolExecutor(_THREADS, "tokenloom-fetch") as threads:
                for shard, index in zip(
                    waiting,
                    threads.map(self.index_of, (each.entry for each in waiting)),
                    strict=True,
                ):
                    vars(shard)["index"] = index

    def index_of(self, shard: Shard) -> tuple[Array, ...]:
        if shard.index is None:
            whole = ShardData(self._fetch(str(shard.file), shard.checksum))
            return tuple(
                each.copy() for each in (whole.lengths, whole.targets, whole.hashes, whole.lines)
            )
        start, expected = shard.index
        data = self._fetch(str(shard.file), expected, start, start + index_size(shard.examples))
        return read_index(memoryview(bytes(data)), shard.examples)

    def data_of(self, shard: Shard) -> ShardData:
        data = self._open.pop(shard.key, None) or ShardData(
            self._fetch(str(shard.file), shard.checksum)
        )
        self._open[shard.key] = data
        while len(self._open) > self._most_open:
            self._open.popitem(last=False)
        return data

    def _fetch(self, name: str, expected: str, *span: int) -> memoryview:
        def download() -> memoryview:
            for _ in range(3):
                try:
                    data = self.folder.read(name, *span)
                except FileNotFoundError:
                    raise _missing(self.folder, self.manifest, name) from None
                if checksum(data) == expected:
                    return data
            raise damaged(self.folder, f"{name} does not match its checksum.")

        if len(expected) != 32 or not expected.isalnum():
            raise damaged(self.folder, f"The manifest has no checksum for {name}.")
        return self.cache.get(expected, download)


def release(shards: Iterable[Any]) -> None:
    for shard in shards:
        if isinstance(shard, _ClosedShard):
            shard.close()


class _ClosedShard:
    """Stands for a `ShardData`, which is opened when it is used."""

    def __init__(self, files: Any, entry: Shard) -> None:
        self._files, self.entry = files, entry

    def __getattr__(self, name: str) -> Any:
        return getattr(self._files.data_of(self.entry), name)

    def close(self) -> None:
        for held in "index", "offsets":
            vars(self).pop(held, None)
        self._files.close(self.entry)


class _LazyShard(_ClosedShard):
    """One whose index, which is all that planning needs, comes without the tokens."""

    @cached_property
    def index(self) -> tuple[Array, ...]:
        index: tuple[Array, ...] = self._files.index_of(self.entry)
        return index

    @cached_property
    def offsets(self) -> Array:
        return offsets_of(self.index[0])

    def __getattr__(self, name: str) -> Any:
        if name in (planning := ("lengths", "targets", "hashes", "lines")):
            return self.index[planning.index(name)]
        return super().__getattr__(name)
