"""The manifest: the one file that makes a folder a store."""

from __future__ import annotations

from pathlib import Path
from typing import Any

import msgspec

from tokenloom.errors import DataError, Finding
from tokenloom.examples import Objective
from tokenloom.fitting import FitRule

FORMAT = "tokenloom-store"
VERSION = 1
MANIFEST = "manifest.json"
RECEIPTS = "receipts"


class Shard(msgspec.Struct, frozen=True):
    """What one chunk of input became. A chunk that gave no example has no `file`."""

    key: str
    source: str
    examples: int
    file: str | None = None
    bytes: int = 0
    checksum: str = ""
    content: int = 0
    """A hash of its examples, in a form that `join_contents` can join to its neighbours'."""


class Receipt(msgspec.Struct, frozen=True):
    """Written after its shard, as proof that the shard is finished."""

    shard: Shard
    engine: str
    counts: dict[str, int]
    tallies: list[Finding]
    findings: list[Finding]


class Vocabulary(msgspec.Struct, frozen=True):
    name: str
    folder: str
    size: int
    digest: str
    pad_id: int


class Manifest(msgspec.Struct, frozen=True, kw_only=True):
    format: str = FORMAT
    version: int = VERSION
    task: str
    detected: str
    objective: Objective
    label_names: list[str] | None
    context: dict[str, list[str] | None] = {}
    """The columns kept as conditions, each with the names of its codes unless it holds numbers."""
    fit: FitRule
    batching: str
    engine: str
    tokenizer: Vocabulary
    options: dict[str, Any]
    counts: dict[str, int]
    findings: list[Finding]
    """Those about the whole build. The receipts hold those about single records."""
    shards: list[Shard]
    checksums: dict[str, str]
    """Of the receipts and the tokenizer's files."""

    def encode(self) -> bytes:
        return msgspec.json.format(msgspec.json.encode(self), indent=1)


class _Header(msgspec.Struct):
    format: str
    version: int


def receipt_file(key: str) -> str:
    return f"{RECEIPTS}/{key}.json"


def damaged(folder: Path, cause: str) -> DataError:
    return DataError.at(
        str(folder), "damaged-store", f"the store is damaged\n{cause}\nBuild it again."
    )


def stored_version(folder: Path) -> int | None:
    """The format version of the store in a folder, or None if there is no store."""
    try:
        header = msgspec.json.decode((folder / MANIFEST).read_bytes(), type=_Header)
    except (OSError, msgspec.DecodeError, ValueError):
        return None
    return header.version if header.format == FORMAT else None


def read_manifest(folder: Path) -> Manifest:
    if (version := stored_version(folder)) is None:
        cause = f"It has no valid {MANIFEST}." if folder.exists() else "Nothing is at that path."
        advice = "Make one with `tokenloom build`. A build that was stopped continues if run again."
        raise DataError.at(str(folder), "not-a-store", f"this is not a store\n{cause}\n{advice}")
    if version > VERSION:
        raise DataError.at(
            str(folder),
            "newer-store",
            f"the store has format version {version}, and this tokenloom reads up to {VERSION}\n"
            "Upgrade tokenloom.",
        )
    try:
        return msgspec.json.decode((folder / MANIFEST).read_bytes(), type=Manifest)
    except (msgspec.DecodeError, ValueError) as error:
        raise damaged(folder, f"{MANIFEST}: {error}.") from None
