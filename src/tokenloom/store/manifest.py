"""The manifest: the one file that makes a folder a store."""

from __future__ import annotations

import os
from typing import Any

import msgspec

from tokenloom.core.errors import DataError, Finding, StorageError, quote
from tokenloom.core.kept import Kind
from tokenloom.core.overflow import FitRule
from tokenloom.core.schema import Field
from tokenloom.store import format_1
from tokenloom.store.files import checksum
from tokenloom.store.folders import Folder, RemoteFolder

FORMAT = "tokenloom-store"
VERSION = 2
"""The newest that this release reads. A store is written as 1 where that format can hold it."""
MANIFEST = "manifest.json"
RECEIPTS = "receipts"
STAGES = "stages"


class Shard(msgspec.Struct, frozen=True):
    """What one stretch of input became. One that gave no example has no `file`."""

    key: str
    source: str
    examples: int
    file: str | None = None
    bytes: int = 0
    checksum: str = ""
    content: int = 0
    """A hash of its examples, in a form that `join_contents` can join to its neighbours'."""
    index: tuple[int, str] | None = None
    """Where its columns of lengths, targets, hashes and lines start, and their checksum."""
    shared_by: list[tuple[str, int]] | msgspec.UnsetType = msgspec.UNSET
    """If it is of several files: each, with its count of examples. `source` is the first."""
    origin: str = ""
    """A hash of the input alone, by which the results of stages belong to it."""

    @property
    def stage_origin(self) -> str:
        """A shard of release 0.1 has only its key."""
        return self.origin or self.key[:16]

    @property
    def sources(self) -> list[tuple[str, int]]:
        return self.shared_by or [(self.source, self.examples)]


class Receipt(msgspec.Struct, frozen=True):
    """Written after its shard, as proof that the shard is finished."""

    shard: Shard
    engine: str
    counts: dict[str, int]
    tallies: list[Finding]
    findings: list[Finding]
    checksums: list[int] = []
    """Of what each of the shard's sources held."""


class Reading(msgspec.Struct, frozen=True):
    """What it takes, beside the options, to cut the source into the same chunks again."""

    task: str | None
    """As it was given, and not as it was detected."""
    shard_bytes: int
    folder: str | None
    """The working folder, if a source was named from there."""


class Vocabulary(msgspec.Struct, frozen=True, omit_defaults=True):
    name: str
    folder: str
    size: int
    digest: str
    pad_id: int
    revision: str | None = None
    """The commit that the hub gave."""


class Manifest(msgspec.Struct, frozen=True, kw_only=True):
    format: str = FORMAT
    version: int
    task: str
    is_outside: bool | msgspec.UnsetType = msgspec.UNSET
    """Whether a program registered the task, which may have a built-in one's name."""
    detected: str
    fields: list[Field] | None = None
    """The schema. `read_manifest` fills it in where the store is too old to have one."""
    objective: str
    template: str | None = None
    label_names: list[str] | None
    context: dict[str, list[str] | None] = {}
    """The columns kept as conditions, each with the names of its codes unless it holds numbers."""
    kept: dict[str, Kind] = {}
    """The columns of `--keep`, each with the kind of its values."""
    reading: Reading | None = None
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

    seal: str = ""
    """The checksum of the manifest itself, as it reads with this left empty."""

    def __post_init__(self) -> None:
        names = [
            self.tokenizer.folder,
            *self.checksums,
            *(each.file or "x" for each in self.shards),
        ]
        names += [receipt_file(each.key) for each in self.shards]
        if outside := [name for name in names if not is_inside(name)]:
            raise ValueError(f"{quote(outside[0])} is not a path within the store")
        for shard in self.shards:
            counts = [count for _, count in shard.shared_by or ()]
            if counts and (sum(counts) != shard.examples or min(counts) < 0):
                raise ValueError(f"the files of shard {shard.key} do not add up to its examples")

    @property
    def written_shards(self) -> list[Shard]:
        """Those that have examples, and so a file. A shard's number is its place here."""
        return [shard for shard in self.shards if shard.file]

    @property
    def sources(self) -> list[str]:
        """The files that it was built from."""
        return list(dict.fromkeys(name for shard in self.shards for name, _ in shard.sources))

    @property
    def tokenizer_files(self) -> list[str]:
        return [name for name in self.checksums if name.startswith(f"{self.tokenizer.folder}/")]

    def encode(self) -> bytes:
        def text(seal: str) -> bytes:
            sealed = msgspec.structs.replace(self, seal=seal)
            return msgspec.json.format(msgspec.json.encode(sealed), indent=1)

        return text(checksum(text("")))


class _Header(msgspec.Struct):
    format: str
    version: int


def shard_file(number: int, key: str) -> str:
    return f"{number:06}-{key}.arrow"


def receipt_file(key: str) -> str:
    return f"{RECEIPTS}/{key}.json"


def stage_file(origin: str, key: str) -> str:
    return f"{STAGES}/{origin}-{key}.stage"


def is_inside(name: str) -> bool:
    return not ({"", ".", ".."} & set(name.split("/")) or set(name) & set("\\:\0"))


def damaged(folder: Folder, cause: str) -> DataError:
    message = f"the store is damaged\n{cause}\nBuild it again."
    return DataError.at(folder.name, "damaged-store", message)


def stored_version(folder: Folder) -> int | None:
    """The format version of the store in a folder, or None if there is no store."""
    return _version_in(manifest_text(folder))


def manifest_text(folder: Folder) -> bytes:
    try:
        return bytes(folder.read(MANIFEST))
    except (FileNotFoundError, NotADirectoryError, IsADirectoryError):
        return b""
    except OSError as error:
        if isinstance(error, StorageError) or isinstance(folder, RemoteFolder):
            raise
        if error.errno is None:  # Arrow's way to say that it is a folder.
            return b""
        raise cannot_read(folder, MANIFEST, error) from error


def cannot_read(folder: Folder, name: str, error: OSError) -> StorageError:
    """For a failure that is the machine's, and says nothing of the store."""
    cause = os.strerror(error.errno) if error.errno else error
    return StorageError(f"Cannot read {folder.name}/{name}: {cause}.")


def _version_in(text: bytes) -> int | None:
    try:
        header = msgspec.json.decode(text, type=_Header)
    except (msgspec.DecodeError, ValueError, RecursionError):
        return None
    return header.version if header.format == FORMAT else None


def read_manifest(folder: Folder) -> Manifest:
    if (version := _version_in(text := manifest_text(folder))) is None:
        cause = f"It has no valid {MANIFEST}." if folder.exists() else "Nothing is at that path."
        advice = "Make one with `tokenloom build`. A build that was stopped continues if run again."
        raise DataError.at(folder.name, "not-a-store", f"this is not a store\n{cause}\n{advice}")
    if version > VERSION:
        versions = f"format version {version}, and this tokenloom reads up to {VERSION}"
        message = f"the store has {versions}\nIts {MANIFEST} says so. Upgrade tokenloom."
        raise DataError.at(folder.name, "newer-store", message)
    try:
        return _with_schema(msgspec.json.decode(text, type=Manifest))
    except (msgspec.DecodeError, ValueError, RecursionError) as error:
        raise damaged(folder, f"{MANIFEST}: {error}.") from None


def _with_schema(manifest: Manifest) -> Manifest:
    if manifest.fields is not None:
        return manifest
    built = manifest.task, manifest.objective, manifest.options
    jinja = manifest.checksums.get(f"{manifest.tokenizer.folder}/chat_template.jinja")
    return msgspec.structs.replace(
        manifest,
        fields=format_1.fields_of(*built, manifest.context, manifest.tokenizer.size),
        template=format_1.template_of(*built, jinja),
    )
