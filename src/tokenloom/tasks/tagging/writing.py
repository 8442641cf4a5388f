"""Writing sentences, as CoNLL or as rows."""

from __future__ import annotations

from collections.abc import Iterator
from contextlib import AbstractContextManager, contextmanager
from typing import IO, Any

from tokenloom.building.destination import Destination, Write, json_rows
from tokenloom.core.errors import BadRecord, quote
from tokenloom.core.rows import Row
from tokenloom.reading.encodings import as_utf8
from tokenloom.reading.streams import open_stream
from tokenloom.tasks.tagging import CONLL_EXTENSIONS
from tokenloom.tasks.tagging.conll import lines_of
from tokenloom.tasks.tagging.conll_layout import find_layout
from tokenloom.tasks.tagging.options import TaggingOptions
from tokenloom.tasks.tagging.records import Sentence


def write_jsonl(destination: Destination) -> AbstractContextManager[Write]:
    def as_row(sentence: Sentence) -> Row:
        named = {} if sentence.id is None else {"id": sentence.id}
        return {**named, "tokens": sentence.words, "ner_tags": sentence.tags}

    return json_rows(destination, as_row)


@contextmanager
def write_conll(destination: Destination) -> Iterator[Write]:
    first, *others = destination.stream.inputs
    patches = not others and first.format == "CoNLL" and first.can_reread
    options: Any = destination.stream.decoder.options
    with (
        destination.file("CoNLL", (".conll", ".txt", ".tsv", ".text", *CONLL_EXTENSIONS)) as file,
        _patched(file, first.name, options) if patches else _plain(file) as write,
    ):
        yield write


@contextmanager
def _plain(file: IO[bytes]) -> Iterator[Write]:
    """A word, a tab and its tag on each line."""

    def write(sentence: Sentence) -> None:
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
def _patched(file: IO[bytes], source: str, options: TaggingOptions) -> Iterator[Write]:
    """A copy of `source` with the sentences' tags, so that its comments and columns stay."""
    with open_stream(source) as stream:
        reader = as_utf8(source, stream.reader, options["encoding"], lambda _: None)
        layout = find_layout(reader.peek(), options["columns"] or {})
        lines = lines_of(reader, layout)

        def write(sentence: Sentence) -> None:
            names = list(options["labels"] or ())
            for raw, first, word, cells in lines:
                if word is not None and first == sentence.line:
                    old, new = layout.tag_in(cells), sentence.tags[word]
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
