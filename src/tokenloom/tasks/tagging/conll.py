"""CoNLL: a word a line, in columns, with blank lines between sentences."""

from __future__ import annotations

import re
from collections import Counter
from collections.abc import Iterable, Iterator, Mapping
from dataclasses import dataclass
from itertools import chain
from typing import IO, NamedTuple

import msgspec

from tokenloom.core import limits
from tokenloom.core.errors import BadRecord, UsageError, quote
from tokenloom.reading.chunk import Chunk, Entry, too_large
from tokenloom.reading.containers import InputFile
from tokenloom.reading.containers.delimited import is_csv, is_tsv
from tokenloom.reading.rows import not_utf8
from tokenloom.reading.streams import lines_in
from tokenloom.tasks.tagging import conllu, spans
from tokenloom.tasks.tagging.tags import OUTSIDE, PREFIXED, split_tag

_INDEX = re.compile(r"\d+([-.]\d+)?")
_SENTENCE_ID = re.compile(r"#\s*(?:sent_)?id\s*[= ]\s*(\S+)")
_SPACES = re.compile(r"[ \t]+")
_CHUNKS = {"NP", "VP", "PP", "NC", "VC"}


@dataclass(frozen=True)
class Layout:
    """`tags` are the tags seen, if they are plain classes.

    `key`, such as `name=`, marks the tag where it is one of several attributes in its cell.
    """

    tabs: bool
    width: int
    word: int
    tag: int
    numbered: bool
    tags: frozenset[str] | None
    key: str | None

    def cells(self, line: str) -> list[str]:
        return _cells(line, self.tabs)

    def tag_in(self, cells: list[str]) -> str:
        cell = cells[self.tag].strip()
        return cell if self.key is None else conllu.tag_in(cell, self.key)

    def retagged(self, raw: bytes, tag: str) -> bytes:
        """A word's line with another tag, and all else as it was."""
        cell = rb"[^\t\r\n]*\t" if self.tabs and b"\t" in raw else rb"[ \t]*[^ \t]+[ \t]+"
        found = re.match(rb"(?:%b){%d}" % (cell, self.tag), raw)
        assert found is not None
        old = self.cells(raw.decode(errors="replace"))[self.tag].strip()
        new = tag if self.key is None else conllu.with_tag(old, tag, self.key)
        return found[0] + raw[found.end() :].replace(old.encode(), new.encode(), 1)

    def is_whole(self, cells: list[str]) -> bool:
        """Tabs let a row leave out or add last columns, where its tag shows that none has moved."""
        if len(cells) <= max(self.word, self.tag):
            return False
        tagged = self.tabs and self.tags is None and PREFIXED.fullmatch(cells[self.tag])
        return len(cells) == self.width or bool(tagged)

    def is_comment(self, cells: list[str]) -> bool:
        """Of a line that starts with `#`."""
        if self.numbered or not self.is_whole(cells) or cells[0].startswith("# "):
            return True
        tag = cells[self.tag]
        if self.tags is None:
            return not PREFIXED.fullmatch(tag)
        # Between spaces, `# SYM` is a word and `# notes` a comment.
        return not (self.tabs or tag in self.tags or tag == tag.upper())


def is_conll(file: InputFile) -> bool:
    """It is often saved as `.txt` or `.tsv`."""
    if file.named not in (None, "tsv") or (is_csv(file) and not is_tsv(file)):
        return file.named == "conll"
    if file.options["task"] == "tagging":
        return not _is_table(file.head) or _looks_like_conll(file.head)
    return file.options["task"] is None and _looks_like_conll(file.head)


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


def _looks_like_conll(head: bytes) -> bool:
    """Whether nearly every line has the same columns, one of which holds entity tags."""
    _, rows, share = _sample(head)
    columns = list(zip(*rows, strict=True))
    if len(columns) == conllu.COLUMNS and conllu.entity_key(columns[conllu.MISC]):
        return share > 0.9
    tagged = (column for column in columns[1:] if _is_tagged(column))
    return share > 0.9 and any(set(column) != {OUTSIDE} for column in tagged)


def find_layout(head: bytes, stated: Mapping[str, str | int]) -> Layout:
    """`stated` may give the numbers, from 1, of the `tokens` and `tags` columns."""
    tabs, rows, _ = _sample(head)
    columns = list(zip(*rows, strict=True)) or [(), ()]
    numbered = len(columns) > 2 and all(map(_INDEX.fullmatch, columns[0]))
    word = int(numbered)
    tagged = [n for n in range(word + 1, len(columns)) if _is_tagged(columns[n])]
    misc = columns[conllu.MISC] if len(columns) == conllu.COLUMNS and numbered else ()
    tag = conllu.PART_OF_SPEECH if misc and conllu.entity_key(misc) is None else len(columns) - 1
    if tagged:
        # CoNLL-2003 has chunks before its entities, and GermEval nested entities after them.
        types = {n: {split_tag(cell)[1] for cell in columns[n]} - {""} for n in tagged}
        tag = next((n for n in tagged if not types[n] & _CHUNKS), tagged[-1])
    word, tag = stated_columns(stated, word, tag)
    among_others = tag == conllu.MISC and conllu.has_attributes(misc)
    plain = not among_others and tag not in tagged and tag < len(columns)
    return Layout(
        tabs,
        len(columns),
        word,
        max(tag, word == tag),
        numbered,
        frozenset(columns[tag]) if plain else None,
        conllu.likeliest_key(misc) if among_others else None,
    )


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


def separates(line: str) -> bool:
    return not line.strip() or line.startswith("-DOCSTART-")


def _cells(line: str, tabs: bool) -> list[str]:
    return (
        line.rstrip("\t").split("\t") if tabs and "\t" in line else _SPACES.split(line.strip(" \t"))
    )


def _sample(head: bytes) -> tuple[bool, list[list[str]], float]:
    """Whether tabs separate, the rows of the commonest width, and their share of all."""
    lines = head.decode(errors="replace").replace("\r", "").split("\n")
    # The last line may have been cut short.
    lines = [
        line for line in lines[: 2000 if len(lines) > 2001 else -1] or lines if not separates(line)
    ]
    lines = [line for line in lines if not line.startswith("#")] or lines
    tabs = 2 * sum("\t" in line for line in lines) > len(lines)
    rows = [_cells(line, tabs) for line in lines]
    widths = Counter(len(row) for row in rows if len(row) > 1).most_common(1)
    usual = [row for row in rows if widths and len(row) == widths[0][0]]
    return tabs, usual, len(usual) / max(len(rows), 1)


def _is_tagged(column: tuple[str, ...]) -> bool:
    return sum(bool(PREFIXED.fullmatch(cell.strip())) for cell in column) > 0.9 * len(column)


def stated_columns(stated: Mapping[str, str | int], word: int, tag: int) -> tuple[int, int]:
    """Those of the word and the tag, from 0: as `--columns` has them, or else as detected."""
    tag = _stated(stated, "tags", _stated(stated, "ner_tags", tag))
    return _stated(stated, "tokens", word), tag


def _stated(columns: Mapping[str, str | int], key: str, detected: int) -> int:
    if key not in columns:
        return detected
    if not str(columns[key]).isdecimal() or not int(columns[key]):
        raise UsageError(f"A CoNLL file's columns are numbered from 1, as in --columns {key}=2.")
    return int(columns[key]) - 1
