"""A file as a stream of bytes, decompressed, and for text as UTF-8 with no byte order mark."""

from __future__ import annotations

import codecs
import io
import os
import re
from collections.abc import Callable, Iterator
from contextlib import ExitStack, contextmanager
from dataclasses import dataclass
from typing import IO, Any

from tokenloom.options import Options
from tokenloom.reading.remote import filesystem_of, is_url, patiently

MAX_RECORD_BYTES = 64 << 20

_COMPRESSIONS = {rb"\x1f\x8b": "gzip", rb"\x28\xb5\x2f\xfd": "zstd", rb"BZh\d1AY&SY": "bz2"}
_WIDE_ENCODINGS = {
    codecs.BOM_UTF32_LE: "utf-32",
    codecs.BOM_UTF32_BE: "utf-32",
    codecs.BOM_UTF16_LE: "utf-16",
    codecs.BOM_UTF16_BE: "utf-16",
}
_BUFFER = 1 << 16


@dataclass(frozen=True)
class Stream:
    reader: io.BufferedReader[Any]
    consumed: Callable[[], int]
    """How many bytes of the file itself have been read."""


def file_size(path: str) -> int:
    if is_url(path):
        filesystem, inner = filesystem_of(path)
        return int(patiently(path, lambda: filesystem.size(inner)) or 0)
    return os.path.getsize(path)


@contextmanager
def open_stream(path: str) -> Iterator[Stream]:
    """Compression is told by a file's first bytes, whatever its name."""
    with ExitStack() as stack:
        if is_url(path):
            filesystem, inner = filesystem_of(path)
            file = stack.enter_context(filesystem.open(inner, "rb"))
        else:
            file = stack.enter_context(open(path, "rb", buffering=0))
        reader = io.BufferedReader(file, _BUFFER)
        consumed = file.tell if file.seekable() else lambda: 0
        if unpacked := _decompressed(reader):
            reader = io.BufferedReader(_Pulled(stack.enter_context(unpacked).read), _BUFFER)
        yield Stream(reader, consumed)


@contextmanager
def open_text(path: str, options: Options) -> Iterator[io.BufferedReader[Any]]:
    with open_stream(path) as stream:
        yield with_line_feeds(as_utf8(stream.reader))


def _decompressed(reader: io.BufferedReader[Any]) -> Any:
    head = reader.peek(10)
    if head.startswith(b"\xfd7zXZ\0"):
        import lzma

        return lzma.open(reader)
    for magic, compression in _COMPRESSIONS.items():
        if re.match(magic, head):
            import pyarrow as pa

            return pa.CompressedInputStream(reader, compression)
    return None


def as_utf8(reader: io.BufferedReader[Any]) -> io.BufferedReader[Any]:
    head = reader.peek(4)
    for mark, encoding in _WIDE_ENCODINGS.items():
        if head.startswith(mark):
            text = io.TextIOWrapper(reader, encoding, newline="")
            return io.BufferedReader(_Pulled(lambda size, t=text: t.read(size).encode()), _BUFFER)
    if head.startswith(codecs.BOM_UTF8):
        reader.read(len(codecs.BOM_UTF8))
    return reader


def with_line_feeds(reader: io.BufferedReader[Any]) -> io.BufferedReader[Any]:
    """A file that ends its lines with CR alone, as old Macs do, with LF instead."""
    if b"\n" in (head := reader.peek()) or b"\r" not in head[:-1]:
        return reader
    return io.BufferedReader(_Pulled(lambda size: reader.read(size).replace(b"\r", b"\n")), _BUFFER)


def skip_line(reader: IO[bytes]) -> None:
    while (rest := reader.readline(_BUFFER)) and not rest.endswith(b"\n"):
        pass


class _Pulled(io.RawIOBase):
    """A raw stream over a function that returns about as many bytes as it is asked for."""

    def __init__(self, pull: Callable[..., bytes]) -> None:
        self._pull = pull
        self._ahead = b""

    def readable(self) -> bool:
        return True

    def readinto(self, buffer: Any) -> int:
        data = self._ahead or self._pull(len(buffer))
        size = min(len(buffer), len(data))
        buffer[:size], self._ahead = data[:size], data[size:]
        return size
