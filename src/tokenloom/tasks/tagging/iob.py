"""spaCy's `.iob`: a sentence a line, each word as `Ann|B-PER` or `Ann|NNP|B-PER`."""

from __future__ import annotations

from collections import Counter
from collections.abc import Iterator
from typing import IO

from tokenloom.core.errors import BadRecord, quote
from tokenloom.reading.chunk import Chunk, Entry
from tokenloom.reading.containers import InputFile
from tokenloom.reading.streams import lines_in
from tokenloom.tasks.tagging.conll import as_json
from tokenloom.tasks.tagging.conll_layout import separates, stated_columns
from tokenloom.tasks.tagging.tags import OUTSIDE, PREFIXED

_LINES_SAMPLED = 100


def is_iob(file: InputFile) -> bool:
    """CoNLL is saved as `.iob` too, and either as `.txt`."""
    task = file.options["task"]
    if not (file.named == "conll" or (file.named is None and task in (None, "tagging"))):
        return False
    if b"|" not in file.head:
        return False
    head = file.head.decode(errors="replace").strip()
    lines = [line.split() for line in head.split("\n", _LINES_SAMPLED)[:_LINES_SAMPLED]]
    if not all(lines) and max(map(len, lines)) <= 1:
        return False  # It has a word a line, and blank lines between sentences.
    if file.named or task:
        firsts = [items[0] for items in lines if items]
        return 2 * sum("|" in item[1:] for item in firsts) > len(firsts)
    tags = [item.rpartition("|")[2] if "|" in item else "" for items in lines for item in items]
    tagged = list(filter(PREFIXED.fullmatch, tags))
    return len(tagged) > 0.9 * len(tags) and set(tagged) != {OUTSIDE}


def cut_iob(file: InputFile) -> Iterator[Chunk]:
    file.format, file.records_are = "spaCy's IOB", "rows"
    word, tag = stated_columns(file.options["columns"] or {}, 0, -1)
    return file.gathered(_sentences(file.reader, word, tag))


def _sentences(reader: IO[bytes], word: int, tag: int) -> Iterator[Entry]:
    for number, raw in enumerate(lines_in(reader), 1):
        # Files that were joined by `cat` have a byte order mark at each seam.
        line = raw.decode(errors="surrogateescape").removeprefix("\ufeff")
        if not separates(line):
            yield number, _sentence(line.split(), word, tag)


def _sentence(items: list[str], word: int, tag: int) -> bytes | BadRecord:
    # A word may hold bars, so a line has as many fields as most of its items do.
    counts = Counter(item.count("|", 1) for item in items)
    bars = max(max(counts, key=lambda count: (counts[count], count)), word, tag, 1)
    rows = [item.rsplit("|", bars) for item in items]
    for number, cells in enumerate(rows):
        if len(cells) <= bars or not (cells[word] and cells[tag]):
            cause = f"Word {number + 1} is {quote(items[number])}, and needs {bars + 1} fields."
            advice = "Write each as Ann|B-PER, or each as Ann|NNP|B-PER."
            return BadRecord("invalid-row", "a word lacks its tag, or another field", cause, advice)
    return as_json([cells[word] for cells in rows], [cells[tag] for cells in rows], None)
