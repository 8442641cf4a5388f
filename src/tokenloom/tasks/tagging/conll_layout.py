"""Which columns of a CoNLL file hold the words and the tags, judged from its first lines."""

from __future__ import annotations

import re
from collections import Counter
from collections.abc import Mapping
from dataclasses import dataclass

from tokenloom.core.errors import UsageError
from tokenloom.tasks.tagging import conllu
from tokenloom.tasks.tagging.tags import OUTSIDE, PREFIXED, split_tag

_INDEX = re.compile(r"\d+([-.]\d+)?")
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


def looks_like_conll(head: bytes) -> bool:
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
