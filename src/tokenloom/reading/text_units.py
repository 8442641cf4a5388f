"""Text files whose documents are paragraphs, or the whole file."""

from collections.abc import Iterator
from itertools import groupby
from typing import IO

import msgspec

from tokenloom import limits
from tokenloom.errors import BadRecord
from tokenloom.reading.chunk import Entry, too_large
from tokenloom.reading.rows import decode_text
from tokenloom.reading.streams import lines_in


def paragraphs(reader: IO[bytes]) -> Iterator[Entry]:
    lines = enumerate(lines_in(reader), 1)
    for blank, group in groupby(lines, key=lambda numbered: numbered[1].isspace()):
        if not blank:
            first, text = 0, bytearray()
            for number, line in group:
                first = first or number
                if len(text) <= limits.RECORD_BYTES:
                    text += line
            yield first, _document(bytes(text).removesuffix(b"\n").removesuffix(b"\r"))


def whole_file(reader: IO[bytes]) -> Iterator[Entry]:
    if text := reader.read(limits.RECORD_BYTES + 1):
        yield 1, _document(text)


def _document(text: bytes) -> bytes | BadRecord:
    if len(text) > limits.RECORD_BYTES:
        return too_large()
    try:
        return msgspec.json.encode({"text": decode_text(text).replace("\r\n", "\n")})
    except BadRecord as reason:
        return reason
