"""What a task's writer is given by `convert`, and the plainest such writer: rows of JSON."""

from __future__ import annotations

from collections.abc import Callable, Iterator
from contextlib import AbstractContextManager, contextmanager
from dataclasses import dataclass
from pathlib import Path
from typing import IO, Any

import msgspec
import pyarrow as pa

from tokenloom.core.errors import UsageError
from tokenloom.core.rows import Row
from tokenloom.reading.containers import container_of, extension_of
from tokenloom.records.stream import RecordStream
from tokenloom.store.files import replacing

Write = Callable[[Any], None]
_COMPRESSIONS = {".gz": "gzip", ".zst": "zstd"}
_ONLY_READ = ".bz2", ".xz"


@dataclass(frozen=True)
class Destination:
    """Where to write the records of `stream`. `shard_size` is for a format of several files."""

    path: Path
    stream: RecordStream
    shard_size: int

    def file(self, kind: str, extensions: tuple[str, ...]) -> AbstractContextManager[IO[bytes]]:
        """A file that appears only if all goes well. Its name must suit its kind."""
        path = self.path
        misleading = container_of(path.name) and extension_of(path.name) not in extensions
        if misleading:
            endings = " or ".join(extensions[:2])
            raise UsageError(
                f"That writes {kind}. End {path} in {endings}, then .gz or .zst or neither."
            )
        return output_file(path)


@contextmanager
def output_file(path: Path) -> Iterator[IO[bytes]]:
    """Compressed as its name says. It appears only if all goes well."""
    if path.suffix in _ONLY_READ:
        raise UsageError(f"{path.suffix} cannot be written. End {path} in .gz or .zst, or neither.")
    with (
        replacing(path) as partial,
        pa.output_stream(partial, _COMPRESSIONS.get(path.suffix), 1 << 20) as file,
    ):
        yield file


@contextmanager
def json_lines(file: IO[bytes], path: Path) -> Iterator[Callable[[bytes], None]]:
    """Writes values that are already JSON: a line each, in an array if the name ends in `.json`."""
    as_array, is_first = extension_of(path.name) == ".json", True

    def write(value: bytes) -> None:
        nonlocal is_first
        file.write((b"[\n" if is_first else b",\n") + value if as_array else value + b"\n")
        is_first = False

    yield write
    if as_array:
        file.write(b"[]\n" if is_first else b"\n]\n")


@contextmanager
def json_rows(destination: Destination, as_row: Callable[[Any], Row]) -> Iterator[Write]:
    with (
        destination.file("JSON", (".jsonl", ".json", ".ndjson")) as file,
        json_lines(file, destination.path) as write,
    ):
        yield lambda record: write(msgspec.json.encode(as_row(record)))
