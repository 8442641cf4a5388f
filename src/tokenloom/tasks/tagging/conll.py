"""CoNLL: a word a line, in columns, with blank lines between sentences."""

from __future__ import annotations

import re
from collections.abc import Iterable, Iterator
from itertools import chain
from typing import IO, NamedTuple

import msgspec

from tokenloom.core import limits
from tokenloom.core.errors import BadRecord, quote
from tokenloom.reading.chunk import Chunk, Entry, too_large
from tokenloom.reading.containers import InputFile
from tokenloom.reading.containers.delimited import is_csv, is_tsv
from tokenloom.reading.rows import not_utf8
from tokenloom.reading.streams import lines_in
from tokenloom.tasks.tagging import spans
from tokenloom.tasks.tagging.conll_layout import Layout, find_layout, looks_like_conll, separates

_SENTENCE_ID = re.compile(r"#\s*(?:sent_)?id\s*[= ]\s*(\S+)")


def is_conll(file: InputFile) -> bool:
    """It is often saved as `.txt` or `.tsv`."""
    if file.named not in (None, "tsv") or (is_csv(file) and not is_tsv(file)):
        return file.named == "conll"
    if file.options["task"] == "tagging":
        return not _is_table(file.head) or looks_like_conll(file.head)
    return file.options["task"] is None and looks_like_conll(file.head)


def cut_conll(file: InputFile) -> Iterator[Chunk]:
    file.format, file.records_are = "CoNLL", "paragraphs"
    return file.gathered(
        sentences(file.reader, find_layout(file.head, file.options["columns"] or {}))
    )


def _is_table(head: bytes) -> bool:
    """Whether its first line names the columns of a sentence a row."""
    cells = head.partition(b"\n")[0].decode(errors="replace").lower().split("\t")
    headings = {cell.strip('" \r') for cell in cells}
    return "tokens" in headings or ("text" in headings and not headings.isdisjoint(spans.KEYS))


class Line(NamedTuple):
    """`first` is where its sentence starts, or 0. `word` is None if the line holds none."""

    raw: bytes
    first: int
    word: int | None
    cells: list[str]


def lines_of(reader: Iterable[bytes], layout: Layout) -> Iterator[Line]:
    """Every line of a file. One between sentences has no cells, and a comment only its text."""
    first = words = 0
    for number, raw in enumerate(reader, 1):
        line = raw.decode(errors="surrogateescape").rstrip("\r\n")
        if separates(line):
            first = words = 0
            yield Line(raw, 0, None, [])
            continue
        cells = layout.cells(line)
        if line.startswith("#") and layout.is_comment(cells):
            yield Line(raw, 0, None, [line])
            continue
        first = first or number
        # CoNLL-U's ranges are not words.
        is_word = layout.is_whole(cells) and not (layout.numbered and not cells[0].isdigit())
        yield Line(raw, first, words if is_word else None, cells)
        words += is_word


def sentences(reader: IO[bytes], layout: Layout) -> Iterator[Entry]:
    words: list[str] = []
    tags: list[str] = []
    start, size, name, fault = 0, 0, None, None
    for number, (raw, first, word, cells) in enumerate(
        lines_of(chain(lines_in(reader), [b""]), layout), 1
    ):
        start = first or start
        size = size + len(raw) if start else 0
        if size > limits.RECORD_BYTES and cells:
            words, tags, fault = [], [], fault or too_large()
        elif word is not None:
            words.append(cells[layout.word])
            tags.append(layout.tag_in(cells))
        elif not cells:
            if start:
                yield start, fault or as_json(words, tags, name)
                words, tags, start, size, name, fault = [], [], 0, 0, None, None
        elif not first:
            name = found[1] if (found := _SENTENCE_ID.match(cells[0])) else name
        elif not (fault or layout.is_whole(cells)):
            line = quote(raw.decode(errors="replace").rstrip("\r\n"))
            cause = f"Line {number} is {line}, and the file has {layout.width} columns."
            fault = BadRecord("invalid-row", "a word lacks its tag, or has other columns", cause)


def as_json(words: list[str], tags: list[str], name: str | None) -> bytes | BadRecord:
    try:
        return msgspec.json.encode({"tokens": words, "tags": tags, "id": name})
    except UnicodeEncodeError:
        return not_utf8()
