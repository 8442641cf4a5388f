"""A text file as UTF-8 with no byte order mark, however it was saved."""

from __future__ import annotations

import codecs
import io
import re
from collections.abc import Callable, Iterator
from functools import partial
from itertools import chain
from typing import Any

from tokenloom.core import limits
from tokenloom.core.errors import Finding, quote
from tokenloom.reading.failures import CHECK_ENCODING, each_as_damage
from tokenloom.reading.streams import lines_in, pulled, reader_of

_WIDE = ["utf_16_le", "utf_16_be"]
_MARKS = {
    "utf_32": (codecs.BOM_UTF32_LE, codecs.BOM_UTF32_BE),
    "utf_16": (codecs.BOM_UTF16_LE, codecs.BOM_UTF16_BE),
}
_ANOTHER_SCRIPT = re.compile(rb"[\xa1-\xff]{4}")
_BLOCK = 1 << 16
READ_AHEAD = 32 * _BLOCK
"""`as_utf8` may make its guess up to this many bytes before they are read."""


def as_utf8(
    file: str, reader: io.BufferedReader[Any], encoding: str | None, tell: Callable[[Finding], None]
) -> io.BufferedReader[Any]:
    """`tell` is told if the encoding is a guess. A file whose lines end in CR alone gets LF."""
    head = reader.peek()
    if head.startswith(codecs.BOM_UTF8):
        reader.read(len(codecs.BOM_UTF8))
    elif stated := next((name for name in _MARKS if head.startswith(_MARKS[name])), encoding):
        reader = reader_of(_transcoded(b"", reader, stated))
    elif b"\0" in head[:512]:
        reader = reader_of(_transcoded(b"", reader, _detect(head[:512], _WIDE)))
    else:
        reader = reader_of(_once_beyond_ascii(file, reader, tell))
    if b"\n" in (head := reader.peek()) or b"\r" not in head[:-1]:
        return reader
    return pulled(lambda size: reader.read(size).replace(b"\r", b"\n"))


def utf8_origin(head: bytes, encoding: str | None) -> tuple[int, bool] | None:
    """Where a file's text starts, and whether `keeps_utf8` is yet to be asked.

    None unless `as_utf8` would let its bytes through as they are.
    """
    if b"\n" not in head and b"\r" in head:
        return None
    if head.startswith(codecs.BOM_UTF8):
        return len(codecs.BOM_UTF8), False
    if head.startswith(tuple(chain(*_MARKS.values()))) or b"\0" in head[:512]:
        return None
    return (0, not encoding) if not encoding or _is_utf8(encoding) else None


def ends_lines_as_ascii(head: bytes, encoding: str | None) -> bool:
    """Whether a file's own bytes have the same lines as `as_utf8` gives."""
    is_narrow = not encoding or "\n".encode(encoding).removeprefix(codecs.BOM_UTF8) == b"\n"
    return is_narrow and utf8_origin(head, None) is not None


def shows_utf8(reader: io.BufferedReader[Any]) -> bool:
    """Whether it goes beyond ASCII as UTF-8 does, which other encodings do not by chance."""
    lines = [line for line in lines_in(reader) if not line.isascii()]
    return bool(lines) and _is_mostly_utf8(lines) and not any(b"\0" in line for line in lines)


def first_beyond_ascii(data: bytes) -> int | None:
    """A place up to which the data is ASCII, and soon after which it is not."""
    blocks = range(0, len(data), _BLOCK)
    return next((at for at in blocks if not data[at : at + _BLOCK].isascii()), None)


def keeps_utf8(reader: io.BufferedReader[Any], place: int) -> bool:
    """Whether a file is read as UTF-8, where it is all ASCII before `place`."""
    reader.seek(place - place % _BLOCK)
    while (block := reader.read(_BLOCK)) and block.isascii():
        pass
    return _guess(block + reader.readline(limits.RECORD_BYTES))[0] == "utf_8"


def _is_utf8(encoding: str) -> bool:
    return codecs.lookup(encoding).name.startswith("utf-8")


def _guess(block: bytes) -> tuple[str, list[bytes]]:
    """The encoding, and the lines that it is judged by."""
    lines = [line for line in block.splitlines() if not line.isascii()]
    is_settled = _is_mostly_utf8(lines) or _ANOTHER_SCRIPT.search(block)
    return "utf_8" if is_settled else _detect(b"\n".join(lines), ["cp1252"]), lines


def _detect(sample: bytes, among: list[str]) -> str:
    """Where nothing fits, the file is taken for UTF-8, and its faults are reported as such."""
    from charset_normalizer import from_bytes

    found = from_bytes(sample, cp_isolation=among, threshold=1, preemptive_behaviour=False).best()
    return found.encoding if found else "utf_8"


def _once_beyond_ascii(
    file: str, reader: io.BufferedReader[Any], tell: Callable[[Finding], None]
) -> Iterator[bytes]:
    """ASCII says nothing of an encoding, so the first block that has more decides."""
    while (block := reader.read(_BLOCK)).isascii():
        if not block:
            return
        yield block
    block += reader.readline(limits.RECORD_BYTES)
    encoding, lines = _guess(block)
    if encoding == "cp1252":
        message = (
            f"the file is not UTF-8, so it is read as Windows-1252\n"
            f"That gives {quote(lines[0].decode(encoding))}. If it is wrong, pass --encoding."
        )
        tell(Finding("warning", "guessed-encoding", file, None, message))
    yield from _transcoded(block, reader, encoding)


def _is_mostly_utf8(lines: list[bytes]) -> bool:
    """Such text is never put to a guess. Alone, 0xFE and 0xFF are likelier damage than letters."""
    kept = [line.translate(None, b"\xfe\xff") for line in lines]
    return 2 * sum(line.decode(errors="ignore").encode() == line for line in kept) >= len(kept)


def _transcoded(first: bytes, reader: io.BufferedReader[Any], encoding: str) -> Iterator[bytes]:
    """UTF-8 passes unchecked, so that a broken line costs only its own record."""
    blocks = chain([first] if first else [], iter(partial(reader.read, 16 * _BLOCK), b""))
    if _is_utf8(encoding):
        return blocks
    encoded = map(str.encode, codecs.iterdecode(blocks, encoding))
    return each_as_damage(encoded, UnicodeError, advice=CHECK_ENCODING)
