"""Text files, whose documents are lines, paragraphs, or the whole file."""

import re
from collections.abc import Iterator
from itertools import groupby
from typing import IO, Any

import msgspec

from tokenloom.core import limits
from tokenloom.core.errors import BadRecord
from tokenloom.core.options import named_columns
from tokenloom.reading.chunk import Chunk, Entry, Header, LineCuts, too_large
from tokenloom.reading.containers import InputFile
from tokenloom.reading.containers.json_files import is_json
from tokenloom.reading.failures import Damaged
from tokenloom.reading.rows import decode_text
from tokenloom.reading.streams import lines_in


def is_asked_for(file: InputFile) -> bool:
    """Whether the options make text of a file that could pass for something else."""
    options: Any = file.options
    if file.named or options["task"] not in (None, "text"):
        return False
    if options["text_unit"] != "line":
        return True
    if not options["task"] or named_columns(options) or is_json(file):
        return False
    first = file.head.partition(b"\n")[0].lower()
    return {b"text", b"content"}.isdisjoint(re.split(rb'[\s,;"]+', first))


def cut_text(file: InputFile) -> Iterator[Chunk]:
    if b"\0" in file.head[:1024]:
        raise Damaged("It is neither text, Parquet, Arrow nor .xlsx, plain or compressed")
    options: Any = file.options
    file.format = f"text, one document a {(unit := options['text_unit'])}"
    if unit == "line":
        return LineCuts(file.name, "lines", file.reader, file.size, header=Header(("text",), None))
    file.records_are = "paragraphs" if unit == "paragraph" else None
    return file.gathered((_paragraphs if unit == "paragraph" else _whole_file)(file.reader))


def _paragraphs(reader: IO[bytes]) -> Iterator[Entry]:
    lines = enumerate(lines_in(reader), 1)
    for blank, group in groupby(lines, key=lambda numbered: numbered[1].isspace()):
        if not blank:
            first, text = 0, bytearray()
            for number, line in group:
                first = first or number
                if len(text) <= limits.RECORD_BYTES:
                    text += line
            yield first, _document(bytes(text).removesuffix(b"\n").removesuffix(b"\r"))


def _whole_file(reader: IO[bytes]) -> Iterator[Entry]:
    if text := reader.read(limits.RECORD_BYTES + 1):
        yield 1, _document(text)


def _document(text: bytes) -> bytes | BadRecord:
    if len(text) > limits.RECORD_BYTES:
        return too_large()
    try:
        return msgspec.json.encode({"text": decode_text(text).replace("\r\n", "\n")})
    except BadRecord as reason:
        return reason
