"""A view's file: which store, and a bit for each of its examples."""

from __future__ import annotations

import os
import zlib
from collections.abc import Iterable
from contextlib import suppress
from pathlib import Path
from typing import Any

import msgspec
import numpy as np

from tokenloom.core.arrays import Array
from tokenloom.core.errors import DataError, UsageError
from tokenloom.reading.containers import container_of
from tokenloom.reading.remote import is_url
from tokenloom.store.files import checksum, write_whole
from tokenloom.store.folders import LocalFolder, folder_at
from tokenloom.store.manifest import stored_version

FORMAT = "tokenloom-view"
VERSION = 1
_OPENING = f'{{"format":"{FORMAT}"'.encode()


class ViewFile(msgspec.Struct, frozen=True, kw_only=True):
    format: str = FORMAT
    version: int = VERSION
    store: str
    """From the view's own folder where both are local, so that they can move together."""
    store_was_at: str
    store_fingerprint: str
    name: str
    """What the view's fingerprint is made of, beside the store's."""
    selections: list[dict[str, Any]]
    examples: int
    chosen: bytes
    """The bits, lowest first, compressed by zlib."""
    checksum: str

    def rows(self, path: str, count: int) -> Array:
        """The numbers of its examples, in a store of `count`."""
        if checksum(self.chosen) != self.checksum:
            raise _damaged(path, "It does not match its checksum.")
        bits = zlib.decompressobj().decompress(self.chosen, count // 8 + 1)
        return np.flatnonzero(
            np.unpackbits(np.frombuffer(bits, np.uint8), bitorder="little")[:count]
        )


def find_store(path: str, stated: ViewFile) -> str:
    places = [stated.store]
    if not (is_url(stated.store) or is_url(path)):
        beside = os.path.join(os.path.dirname(os.path.realpath(path)), stated.store)
        places = [os.path.normpath(beside), stated.store_was_at]
    for place in places:
        if stored_version(folder_at(place)):
            return place
    message = f"its store is not at {places[0]}\nA view holds no examples. Put the store back."
    raise DataError.at(path, "stale-view", message)


def packed(rows: Array) -> bytes:
    chosen = np.zeros(rows[-1] + 1 if len(rows) else 0, bool)
    chosen[rows] = True
    return np.packbits(chosen, bitorder="little").tobytes()


def is_view(path: str | os.PathLike[str]) -> bool:
    """A local one is known by its first bytes, and one behind a URL by its name."""
    if not isinstance(folder := folder_at(path), LocalFolder):
        return folder.name.endswith(".view")
    with suppress(OSError):
        if folder.path.is_file():
            return _opens_as_view(folder.path) or folder.path.suffix == ".view"
    return False


def refuse_views(sources: Iterable[str]) -> None:
    """Taken for data, a view would be one record. Only files that are named as views are opened."""
    for name in sources:
        if name.endswith(".view") and os.path.isfile(name) and _opens_as_view(name):
            raise UsageError(
                f"{name} is a view, and not data. `tokenloom convert {name} --to source` writes "
                "its records, and `tokenloom select` finds its duplicates and leaks."
            )


def _opens_as_view(path: str | Path) -> bool:
    with open(path, "rb") as file:
        return b"".join(file.read(64).split()).startswith(_OPENING)


def read_view(path: str) -> ViewFile:
    folder, name = _split(path)
    try:
        stated = msgspec.json.decode(folder_at(folder).read(name), type=dict[str, Any])
        if stated.get("format") == FORMAT and stated["version"] > VERSION:
            message = f"the view has format version {stated['version']}\nUpgrade tokenloom."
            raise DataError.at(path, "newer-store", message)
        return msgspec.convert(stated, ViewFile)
    except FileNotFoundError:
        raise DataError.at(path, "not-a-store", "nothing is at that path") from None
    except (KeyError, TypeError, UnicodeError, RecursionError, msgspec.MsgspecError) as error:
        raise _damaged(path, f"It cannot be read: {error}.") from None


def check_destination(path: str) -> None:
    """Only a view is ever written over, and none is named as data is."""
    if is_url(path):
        if not is_view(path):
            raise UsageError(f"Behind a URL, a view's name must end in .view, unlike {path}.")
    elif os.path.exists(os.path.expanduser(path)) and not is_view(path):
        raise UsageError(f"{path} exists and is not a view. Choose a new name.")
    elif container_of(path):
        raise UsageError(
            f"A view holds no records, as the name {path} would say. End it in .view. "
            "`tokenloom convert VIEW --to source` then writes the records."
        )


def write_view(path: str, location: str, rows: Array, **facts: Any) -> None:
    """`location` is its store's. `facts` are the other fields of a `ViewFile`."""
    check_destination(path)
    store, chosen = location, zlib.compress(packed(rows), 1)
    if not (is_url(path) or is_url(location)):
        own_folder = os.path.dirname(os.path.realpath(os.path.expanduser(path)))
        with suppress(ValueError):  # They are on different drives.
            store = Path(os.path.relpath(os.path.realpath(location), own_folder)).as_posix()
    facts |= {"examples": len(rows), "chosen": chosen, "checksum": checksum(chosen)}
    stated = ViewFile(store=store, store_was_at=location, **facts)
    data = msgspec.json.format(msgspec.json.encode(stated), indent=1) + b"\n"
    folder, name = _split(path)
    if isinstance(home := folder_at(folder), LocalFolder):
        write_whole(home.path / name, data)
    else:
        home.write(name, data)


def _split(path: str) -> tuple[str, str]:
    folder, name = path.rpartition("/")[::2] if is_url(path) else os.path.split(path)
    return folder or os.curdir, name


def _damaged(path: str, cause: str) -> DataError:
    return DataError.at(path, "damaged-store", f"the view is damaged\n{cause}\nSelect it again.")
