"""A text file as UTF-8 with no byte order mark, however it was saved."""

from __future__ import annotations

import codecs
import io
import re
from collections.abc import Callable
from functools import partial
from typing import Any

import numpy as np

from tokenloom import limits
from tokenloom.errors import Finding, quote
from tokenloom.reading.failures import CHECK_ENCODING, each_as_damage
from tokenloom.reading.streams import buffered, pulled, reader_of

_MARKS = {
    codecs.BOM_UTF32_LE: "utf-32",
    codecs.BOM_UTF32_BE: "utf-32",
    codecs.BOM_UTF16_LE: "utf-16",
    codecs.BOM_UTF16_BE: "utf-16",
}
# Bytes that Windows-1252 lacks, and runs that are words of another script.
_NOT_WESTERN = re.compile(rb"[\x81\x8d\x8f\x90\x9d]|[\xa1-\xff]{4}")
# Alone, the last two bytes are more likely damage than letters.
_HIGH = re.compile(rb"[\x80-\xfd]")
# A line may be UTF-8 by chance, as `É®` is, but hardly with its accents or curly quotes.
_USUAL_UTF8 = re.compile(rb"[\xc2\xc3][\x80-\xbf]|\xe2\x80")


def as_utf8(
    file: str, reader: io.BufferedReader[Any], encoding: str | None, tell: Callable[[Finding], None]
) -> io.BufferedReader[Any]:
    """`tell` is told if the encoding is a guess. A file whose lines end in CR alone gets LF."""
    head = reader.peek(4)
    marked = next((name for mark, name in _MARKS.items() if head.startswith(mark)), None)
    stated = encoding and codecs.lookup(encoding).name
    if head.startswith(codecs.BOM_UTF8):
        reader.read(len(codecs.BOM_UTF8))
    elif (other := marked or stated or _unmarked_utf16(head)) is None:
        reader = buffered(_MaybeWestern(file, reader, tell))
    elif not other.startswith("utf-8"):
        texts = codecs.iterdecode(iter(partial(reader.read, 1 << 16), b""), other)
        encoded = each_as_damage(map(str.encode, texts), UnicodeError, advice=CHECK_ENCODING)
        reader = reader_of(encoded)
    if b"\n" in (head := reader.peek()) or b"\r" not in head[:-1]:
        return reader
    return pulled(lambda size: reader.read(size).replace(b"\r", b"\n"))


def _unmarked_utf16(head: bytes) -> str | None:
    evens, odds = head[0:512:2], head[1:512:2]
    for name, high, low in ("utf-16-le", odds, evens), ("utf-16-be", evens, odds):
        if len(high) > 1 and high.count(0) > 0.7 * len(high) and low.count(0) < 0.1 * len(low):
            return name
    return None


class _MaybeWestern(io.RawIOBase):
    """The first text beyond ASCII decides. In a UTF-8 file, a broken line stays a bad record."""

    def __init__(
        self, file: str, reader: io.BufferedReader[Any], tell: Callable[[Finding], None]
    ) -> None:
        self._file, self._reader, self._tell = file, reader, tell
        self._western: bool | None = None
        self._ahead = memoryview(b"")

    def readable(self) -> bool:
        return True

    def readinto(self, buffer: Any) -> int:
        if not self._ahead:
            size = self._reader.readinto(buffer)
            if self._western is False or np.frombuffer(buffer, np.int8, size).min(initial=0) >= 0:
                return size
            self._ahead = memoryview(
                self._decoded(bytes(buffer[:size]) + self._reader.readline(limits.RECORD_BYTES))
            )
        size = min(len(buffer), len(self._ahead))
        buffer[:size], self._ahead = self._ahead[:size], self._ahead[size:]
        return size

    def _decoded(self, data: bytes) -> bytes:
        if self._western is None:
            votes = [_is_utf8(line) for line in data.splitlines() if not line.isascii()]
            against = 2 * sum(votes) >= len(votes) or _NOT_WESTERN.search(data)
            self._western = not against and bool(_HIGH.search(data))
            if self._western and (first := _HIGH.search(data)):
                sample = data[max(first.start() - 15, 0) : first.end() + 15].decode("cp1252")
                message = (
                    f"the file is not UTF-8, so it is read as Windows-1252\n"
                    f"That gives {quote(sample)}. If it is wrong, pass --encoding."
                )
                self._tell(Finding("warning", "guessed-encoding", self._file, None, message))
        return b"".join(map(_from_western, data.splitlines(True))) if self._western else data


def _from_western(line: bytes) -> bytes:
    try:
        joined_on = _USUAL_UTF8.search(line) and _is_utf8(line)
        return line if joined_on else line.decode("cp1252").encode()
    except UnicodeDecodeError:
        return line


def _is_utf8(line: bytes) -> bool:
    try:
        line.decode()
    except UnicodeDecodeError:
        return False
    return True
