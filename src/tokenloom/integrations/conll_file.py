"""Writing sentences as CoNLL."""

from __future__ import annotations

from collections.abc import Callable, Iterator
from contextlib import contextmanager
from typing import IO

from tokenloom.errors import BadRecord, quote
from tokenloom.options import Options
from tokenloom.reading.conll import find_layout, lines_of
from tokenloom.reading.encodings import as_utf8
from tokenloom.reading.streams import open_stream
from tokenloom.records.types import Record, Sentence


@contextmanager
def plain_conll(file: IO[bytes]) -> Iterator[Callable[[Record], None]]:
    """A word, a tab and its tag on each line."""

    def write(record: Record) -> None:
        sentence = _sentence(record)
        lines = (
            [f"# sent_id = {sentence.id}"] if sentence.id and len(sentence.id.split()) == 1 else []
        )
        for word, tag in zip(sentence.words, sentence.tags, strict=True):
            awkward = not word.strip() or word.startswith(("# ", "-DOCSTART-"))
            if awkward or set(word + tag) & set("\t\r\n"):
                headline = f"CoNLL cannot hold the word {quote(word)}"
                raise BadRecord("unsupported-message", headline, "Use --to jsonl.")
            lines.append(f"{word}\t{tag}")
        file.write("\n".join([*lines, "\n"]).encode())

    yield write


@contextmanager
def patched_conll(
    file: IO[bytes], source: str, options: Options
) -> Iterator[Callable[[Record], None]]:
    """A copy of `source` with the sentences' tags, so that its comments and columns stay."""
    with open_stream(source) as stream:
        reader = as_utf8(source, stream.reader, options.encoding, lambda _: None)
        layout = find_layout(reader.peek(), options.columns or {})
        lines = lines_of(reader, layout)

        def write(record: Record) -> None:
            sentence, names = _sentence(record), list(options.labels or ())
            for raw, first, word, cells in lines:
                if word is not None and first == sentence.line:
                    old, new = cells[layout.tag].strip(), sentence.tags[word]
                    new = (
                        str(names.index(new))
                        if old.isdecimal() and old not in names and new in names
                        else new
                    )
                    raw = raw if old == new else layout.retagged(raw, new)
                file.write(raw)
                if first == sentence.line and word == len(sentence.words) - 1:
                    return

        yield write
        file.writelines(line.raw for line in lines)


def _sentence(record: Record) -> Sentence:
    if not isinstance(record, Sentence):
        raise BadRecord("unsupported-message", "only tagged sentences can be written as CoNLL")
    return record
