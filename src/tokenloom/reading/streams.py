"""A file as a stream of bytes, decompressed."""

from __future__ import annotations

import io
import lzma
import os
import re
from collections.abc import Callable, Iterator
from contextlib import ExitStack, contextmanager
from dataclasses import dataclass
from functools import partial
from typing import IO, Any

from tokenloom.core import limits
from tokenloom.reading.failures import Damaged, as_damage
from tokenloom.reading.raw import STDIN, Location, open_raw
from tokenloom.reading.remote import filesystem_of, is_url, with_retries

_COMPRESSIONS = {
    rb"\x1f\x8b": "gzip",
    rb"\x28\xb5\x2f\xfd|[\x50-\x5f]\x2a\x4d\x18": "zstd",  # Or a skippable frame, as pzstd writes.
    rb"BZh\d1AY&SY": "bz2",
}
_XZ = b"\xfd7zXZ\0"
_ANY_COMPRESSION = re.compile(b"|".join([_XZ, *_COMPRESSIONS]))
_BUFFER = 1 << 16


@dataclass(frozen=True)
class Stream:
    reader: io.BufferedReader[Any]
    consumed: Callable[[], int]
    """How many bytes of the file itself have been read."""
    is_compressed: bool


def can_reread(path: str) -> bool:
    """A pipe cannot be read twice, nor on some systems can `/dev/stdin`, though it is a file."""
    return is_url(path) or (os.path.isfile(path) and not path.startswith(("/dev/fd/", "/dev/std")))


def file_size(path: str) -> int:
    if is_url(path):
        filesystem, inner = filesystem_of(path)
        return int(with_retries(path, lambda: filesystem.size(inner)) or 0)
    return 0 if path == STDIN else os.path.getsize(path)


@contextmanager
def open_stream(path: str | Location, ahead: int | None = None) -> Iterator[Stream]:
    """Compression is told by a file's first bytes, whatever its name."""
    with ExitStack() as stack:
        file = stack.enter_context(open_raw(path, ahead))
        reader = buffered(file)
        if decompress := _decompressor(reader.peek(10)):
            unpacked = stack.enter_context(decompress(reader))
            reader = pulled(partial(_unpack, unpacked))
        yield Stream(reader, file.tell, bool(decompress))


def is_compressed(head: bytes) -> bool:
    return bool(_ANY_COMPRESSION.match(head))


def _decompressor(head: bytes) -> Callable[[Any], Any] | None:
    if not is_compressed(head):
        return None
    if head.startswith(_XZ):
        return lambda reader: reader_of(_xz_blocks(reader))
    for magic, compression in _COMPRESSIONS.items():
        if re.match(magic, head):
            import pyarrow as pa

            return partial(pa.CompressedInputStream, compression=compression)
    return None


def _xz_blocks(reader: IO[bytes]) -> Iterator[bytes]:
    """`lzma.open` would take a later stream that is damaged or padded for garbage, and stop."""
    data = b""
    while data or (data := reader.read(_BUFFER)):
        if not (data := data.lstrip(b"\0")):
            continue
        stream = lzma.LZMADecompressor()
        while not stream.eof:
            if stream.needs_input and not (data := data or reader.read(_BUFFER)):
                raise EOFError("The compressed stream is cut short")
            block, data = stream.decompress(data, _BUFFER), b""
            if block:
                yield block
        data = stream.unused_data


def _unpack(unpacked: IO[bytes], size: int) -> bytes:
    with as_damage(OSError, EOFError, lzma.LZMAError):
        return unpacked.read(size)


def lines_in(reader: IO[bytes]) -> Iterator[bytes]:
    while line := whole_line(reader):
        yield line


def whole_line(reader: IO[bytes]) -> bytes:
    if len(line := reader.readline(limits.RECORD_BYTES + 1)) > limits.RECORD_BYTES:
        raise Damaged(f"A line is longer than {limits.RECORD_BYTES >> 20} MiB")
    return line


def skip_line(reader: IO[bytes]) -> int:
    """Move past the next line end, and say how many bytes that was."""
    for passed in range(0, limits.LINE_BYTES - limits.RECORD_BYTES, _BUFFER):
        if len(rest := reader.readline(_BUFFER)) < _BUFFER or rest.endswith(b"\n"):
            return passed + len(rest)
    raise Damaged(f"A line is longer than {limits.LINE_BYTES >> 20} MiB")


def pulled(pull: Callable[..., bytes]) -> io.BufferedReader[Any]:
    """A reader over a function that returns about as many bytes as it is asked for."""
    return buffered(_Pulled(pull))


def reader_of(blocks: Iterator[bytes]) -> io.BufferedReader[Any]:
    """None of the blocks may be empty."""
    return pulled(lambda _: next(blocks, b""))


def buffered(raw: Any) -> io.BufferedReader[Any]:
    return io.BufferedReader(raw, _BUFFER)


class _Pulled(io.RawIOBase):
    def __init__(self, pull: Callable[..., bytes]) -> None:
        self._pull = pull
        self._ahead = memoryview(b"")

    def readable(self) -> bool:
        return True

    def readinto(self, buffer: Any) -> int:
        data = self._ahead or memoryview(self._pull(len(buffer)))
        size = min(len(buffer), len(data))
        buffer[:size], self._ahead = data[:size], data[size:]
        return size
