"""Labelled texts to examples, each between the tokenizer's own tokens."""

from __future__ import annotations

from collections.abc import Sequence
from typing import Any

import numpy as np
import pyarrow as pa

from tokenloom.building.encoder import Encoder
from tokenloom.core.arrays import Array, Ragged, offsets_of
from tokenloom.core.errors import BadRecord, Level, UsageError, quote
from tokenloom.core.examples import IGNORE, Examples
from tokenloom.core.log import Log
from tokenloom.core.schema import Field
from tokenloom.tasks.classification import ClassificationOptions
from tokenloom.tasks.classification.labels import look_alikes
from tokenloom.tasks.classification.records import LabelledText
from tokenloom.tokenizers.base import FIRST, SECOND, Tokenizer


class ClassificationEncoder(Encoder):
    options: ClassificationOptions
    objective = "sequence-classes"

    def __init__(self, tokenizer: Tokenizer, options: ClassificationOptions) -> None:
        super().__init__(tokenizer, options)
        self.label_names = list(options["labels"] or ())
        self._numbers = {name: number for number, name in enumerate(self.label_names)}
        if "-1" in self._numbers:
            raise UsageError("A label of -1 means none, so no class can have that name. Rename it.")
        self._alike = look_alikes(self.label_names)
        before, after = tokenizer.frame
        self._frames = {
            1: [(each, 0) for each in (*before, FIRST, *after)],
            2: tokenizer.pair_frame,
        }
        self._limit = self.room() + len(before) + len(after)
        self._has_types = any(kind for _, kind in self._frames[2])
        self.fields = [
            Field("id", pa.string()),
            Field("labels", pa.int32(), padding=IGNORE, role="labels"),
        ]
        if self._has_types:
            self.fields.append(Field("token_type_ids", pa.list_(pa.int8()), "token", 0))

    def encode(self, records: Sequence[LabelledText], log: Log) -> Examples:
        texts = [text for record in records for text in record.texts]
        encoded = self.tokenizer.encode_in(
            None, texts, literal=self.options["special_tokens"] == "text"
        )
        firsts = offsets_of([len(record.texts) for record in records]).tolist()
        parts: list[Any] = []
        types, lengths, labels, kept = [], [], [], []
        for number, record in enumerate(records):
            try:
                label = self._number_of(record.label)
                sides = self._fitted(
                    [encoded[row] for row in range(*firsts[number : number + 2])], record, log
                )
            except BadRecord as reason:
                log.reject(record.line, reason)
                continue
            if record.label is None:
                # With one class, -1 was surely meant as the other.
                level: Level = "warning" if len(self._numbers) == 1 else "note"
                message = "texts whose label is -1, which means none: {count}\nThey have no loss."
                log.tally(level, "unlabelled", record.line, message)
            if other := self._alike.get(str(record.label)):
                both = f"{quote(record.label)}, which is another class than {quote(other)}"
                log.tally(
                    "warning", "similar-labels", record.line, f"texts labelled {both}: {{count}}"
                )
            framing = self._frames[len(sides)]
            own = [sides[each == SECOND] if each < 0 else [each] for each, _ in framing]
            parts += own
            types += [kind for _, kind in framing]
            lengths.append(sum(map(len, own)))
            labels.append(label)
            kept.append(number)
        ids = Ragged.from_lengths(np.concatenate(parts or [[]]).astype(np.int32), lengths)
        columns = {
            "id": pa.array([records[number].id for number in kept], pa.string()),
            "labels": pa.array(labels, pa.int32()),
        }
        if self._has_types:
            each_token = np.repeat(np.array(types, np.int8), np.array(list(map(len, parts)), int))
            columns["token_type_ids"] = pa.ListArray.from_arrays(
                ids.offsets.astype(np.int32), each_token
            )
        return Examples(ids, np.zeros(len(ids.values), bool), np.array(kept, np.int64), columns)

    def _number_of(self, label: str | int | None) -> int:
        if label is None:
            return IGNORE
        if label in self._numbers:
            return self._numbers[str(label)]
        if isinstance(label, int):
            advice = "Name them from 0, as in --labels negative,positive."
            raise BadRecord("unknown-label", f"the label {label} is a number with no name", advice)
        cause = f"They are {quote(self.label_names, 200)}."
        raise BadRecord("unknown-label", f"the label {quote(label)} is not among --labels", cause)

    def _fitted(self, sides: list[Array], record: LabelledText, log: Log) -> list[Array]:
        """Cut at the end, and the longer of a pair first, as `tokenizers` does."""
        if not all(map(len, sides)):
            raise BadRecord("empty-text", "a text has no tokens")
        room = self._limit - len(self._frames[len(sides)]) + len(sides)
        if room < len(sides):
            raise UsageError(f"max_length={self._limit} leaves no room for a pair of texts.")
        if sum(map(len, sides)) <= room:
            return sides
        message = f"texts cut short to fit {self._limit:,} tokens: {{count}}\nSee --max-length."
        log.tally("warning", "truncated", record.line, message)
        if len(sides) == 1:
            return [sides[0][:room]]
        shorter = min(*map(len, sides), room // 2)
        first = room - shorter if len(sides[0]) > len(sides[1]) else shorter
        return [sides[0][:first], sides[1][: room - first]]
