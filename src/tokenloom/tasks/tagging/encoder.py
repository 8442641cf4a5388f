"""Sentences to examples."""

from __future__ import annotations

from collections.abc import Sequence
from functools import cached_property

import numpy as np
import pyarrow as pa

from tokenloom.building.encoder import Encoder
from tokenloom.core.arrays import Ragged
from tokenloom.core.errors import BadRecord, quote
from tokenloom.core.examples import IGNORE, Examples
from tokenloom.core.log import Log
from tokenloom.core.schema import Field
from tokenloom.tasks.tagging.labels import unknown_label
from tokenloom.tasks.tagging.options import TaggingOptions
from tokenloom.tasks.tagging.records import Sentence
from tokenloom.tasks.tagging.tags import can_spell_iob2, continuation, first_fault, to_iob2
from tokenloom.tasks.tagging.windows import windows
from tokenloom.tokenizers.base import Tokenizer


class TaggingEncoder(Encoder):
    options: TaggingOptions
    objective = "same-token"
    fields = (
        Field("id", pa.string()),
        Field("labels", pa.list_(pa.int16()), "token", IGNORE, "labels"),
        Field("word_ids", pa.list_(pa.int32()), "token", role="word-index"),
        Field("words", pa.list_(pa.string()), role="searchable"),
    )

    def __init__(self, tokenizer: Tokenizer, options: TaggingOptions) -> None:
        super().__init__(tokenizer, options)
        self.label_names = list(options["labels"] or ())
        self._ids = {name: number for number, name in enumerate(self.label_names)}
        self._scheme = options["tag_scheme"] or "iob2"
        # Labels that were given in the data's own scheme are to be used as they are.
        self._converts = can_spell_iob2(self.label_names)
        self._room = self.room()

    def encode(self, records: Sequence[Sentence], log: Log) -> Examples:
        pieces = self._pieces({word for record in records for word in record.words})
        before, after = self.tokenizer.frame
        ids: list[tuple[int, ...]] = []
        labels: list[tuple[int, ...]] = []
        word_ids: list[tuple[int, ...]] = []
        words, owners = [], []
        for number, record in enumerate(records):
            try:
                firsts, others = self._labels(record, log)
            except BadRecord as reason:
                log.reject(record.line, reason)
                continue
            own = [pieces[word] for word in record.words]
            for shown, labelled in windows([len(word) for word in own], self._room):
                tokens = [
                    (
                        token,
                        (others if place else firsts)[word] if word in labelled else IGNORE,
                        word,
                    )
                    for word in shown
                    for place, token in enumerate(own[word])
                ]
                frames = ([(token, IGNORE, -1) for token in side] for side in (before, after))
                columns = zip(*next(frames), *tokens, *next(frames), strict=True)
                for column, values in zip((ids, labels, word_ids), columns, strict=True):
                    column.append(values)
                words.append(record.words[shown.start : shown.stop])
                owners.append(number)
        side = {
            "labels": pa.array(labels, pa.list_(pa.int16())),
            "word_ids": pa.array(word_ids, pa.list_(pa.int32())),
            "words": pa.array(words, pa.list_(pa.string())),
            "id": pa.array([records[owner].id for owner in owners], pa.string()),
        }
        mask = Ragged.from_lists(labels, np.int16).values != IGNORE
        return Examples(Ragged.from_lists(ids), mask, np.array(owners, np.int64), side)

    def _labels(self, record: Sentence, log: Log) -> tuple[list[int], list[int]]:
        """Each word's label, and that of its later pieces."""
        written = record.tags
        tags = to_iob2(written, self._scheme) if self._converts else written
        if stray := [tag for tag in tags if tag not in self._ids]:
            raise unknown_label(stray[0], list(self._ids))
        if (word := first_fault(written, self._scheme)) is not None:
            place = f"word {word + 1}, {quote(record.words[word])}, is tagged {written[word]}"
            follows = f"after {written[word - 1]}" if word else "at the start"
            cause = f"That is not valid {self._scheme.upper()}. The tag is kept."
            log.add("warning", "ill-formed-tags", record.line, f"{place} {follows}", cause)
        if tags != written:
            message = (
                f"sentences whose {self._scheme.upper()} tags were rewritten in IOB2: {{count}}"
            )
            log.tally("note", "tags-converted", record.line, message)
        firsts = [self._ids[tag] for tag in tags]
        if self.options["label_pieces"] == "first":
            return firsts, [IGNORE] * len(tags)
        return firsts, [self._ids.get(continuation(tag), self._ids[tag]) for tag in tags]

    def _pieces(self, words: set[str]) -> dict[str, list[int]]:
        listed, literal = list(words), self.options["special_tokens"] == "text"
        texts = [self._space + word if word else "" for word in listed]
        ids = self.tokenizer.encode_in(self.options["language"], texts, literal=literal)
        unknown = [self.tokenizer.unknown_id]
        return {word: ids[row][: self._room].tolist() or unknown for row, word in enumerate(listed)}

    @cached_property
    def _space(self) -> str:
        """What a word needs before it, to be encoded alone as it is within a text."""
        both, first, second = (
            self.tokenizer.encode([text])[0].tolist() for text in ("a b", "a", "b")
        )
        return "" if both == first + second else " "
