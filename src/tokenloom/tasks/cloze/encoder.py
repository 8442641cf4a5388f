"""Cloze: a text with a gap, and options to fill it.

With a mask token, the example is the text with that token in the gap, labelled with the answer's
first piece. Without one, it is the text filled in with the answer, as a document. Either way the
store keeps the text on each side and the options, which is what `score` works from.
"""

from __future__ import annotations

import re
from bisect import bisect_right
from collections.abc import Sequence

import numpy as np
import pyarrow as pa

from tokenloom.building.encoder import Encoder
from tokenloom.core.arrays import Ragged
from tokenloom.core.errors import BadRecord
from tokenloom.core.examples import IGNORE, Examples
from tokenloom.core.framing import frame
from tokenloom.core.log import Log
from tokenloom.core.options import Options
from tokenloom.core.schema import Field
from tokenloom.tasks.cloze.records import Cloze
from tokenloom.tokenizers.base import Tokenizer
from tokenloom.tokenizers.boundaries import token_bounds


class ClozeEncoder(Encoder):
    def __init__(self, tokenizer: Tokenizer, options: Options) -> None:
        super().__init__(tokenizer, options)
        self._mask = tokenizer.named.get("mask_token", "") if tokenizer.mask_id is not None else ""
        self.objective = "same-token" if self._mask else "next-token"
        self._room = self.room()
        self.fields = [
            *(Field(name, pa.string()) for name in ("id", "before", "after")),
            Field("answer", pa.int32()),
            Field("options", pa.list_(pa.string()), role="searchable"),
        ]
        if self._mask:
            self.fields.append(Field("labels", pa.list_(pa.int32()), "token", IGNORE, "labels"))

    def encode(self, records: Sequence[Cloze], log: Log) -> Examples:
        kept, sides = [], []
        for number, record in enumerate(records):
            try:
                sides.append(self._sides(record, log))
                kept.append(number)
            except BadRecord as reason:
                log.reject(record.line, reason)
        items = [records[number] for number in kept]
        answers = [item.options[item.answer] for item in items]
        columns = {
            "before": pa.array([before for before, _ in sides], pa.string()),
            "after": pa.array([after for _, after in sides], pa.string()),
            "options": pa.array([item.options for item in items], pa.list_(pa.string())),
            "answer": pa.array([item.answer for item in items], pa.int32()),
            "id": pa.array([item.id for item in items], pa.string()),
        }
        texts = [answer.join(pair) for answer, pair in zip(answers, sides, strict=True)]
        filled = self.tokenizer.encode(texts)
        if not self._mask:
            ids = frame(filled, self.tokenizer.frame[0], [])
            return Examples(ids, np.ones(len(ids.values), bool), np.array(kept, np.int64), columns)

        spans = [
            [len(before), len(before) + len(a)]
            for (before, _), a in zip(sides, answers, strict=True)
        ]
        bounds = token_bounds(self.tokenizer, texts, filled, Ragged.from_lists(spans, np.int64))
        masked = self.tokenizer.encode([self._mask.join(pair) for pair in sides])
        ids = frame(masked, *self.tokenizer.frame)
        labels = np.full(len(ids.values), IGNORE, np.int32)
        for row, (start, stop) in enumerate(bounds.reshape(-1, 2)):
            gap = ids.offsets[row] + np.argmax(ids[row] == self.tokenizer.mask_id)
            labels[gap] = filled.values[start] if start < stop else self.tokenizer.unknown_id
        columns["labels"] = pa.ListArray.from_arrays(ids.offsets.astype(np.int32), labels)
        return Examples(ids, labels != IGNORE, np.array(kept, np.int64), columns)

    def _sides(self, item: Cloze, log: Log) -> tuple[str, str]:
        """The text before and after the gap, cut down until it fits with any option in it."""
        before, *rest = item.stretches
        after = (self._mask or "_").join(rest)
        while True:
            texts = [
                before,
                after,
                *(filler.join((before, after)) for filler in (self._mask, *item.options)),
            ]
            left, right, *whole = self.tokenizer.encode(texts).lengths.tolist()
            if (excess := max(whole) - self._room) <= 0:
                break
            if not (before or after):
                raise BadRecord("invalid-field", f"an option alone is over {self._room:,} tokens")
            # Take from the longer side first, so that the gap ends up in the middle.
            budget = max(left + right - excess, 0)
            keep_left = min(left, max(budget // 2, budget - right))
            before = self._nearest(before[::-1], keep_left, -1)[::-1]
            after = self._nearest(after, budget - keep_left, 1)
        if found := self.tokenizer.special_pattern.search("\n".join(item.stretches + item.options)):
            headline = f"the item spells out the special token {found[0]}"
            log.add(
                "warning",
                "special-token-in-text",
                item.line,
                headline,
                "It is encoded as that token.",
            )
        if len(rest) > 1:
            headline = f"the text has {len(rest)} gaps"
            log.add("warning", "several-gaps", item.line, headline, "Only the first is scored.")
        return before, after

    def _nearest(self, text: str, tokens: int, direction: int) -> str:
        """The start of `text` that has at most `tokens` when read in `direction`."""

        def count(size: int) -> int:
            return len(self.tokenizer.encode([text[:size][::direction]]).values)

        head = text[: bisect_right(range(len(text) + 1), tokens, key=count) - 1] if tokens else ""
        found = re.match(r".*\S(?=\s)", text[: len(head) + 1], re.DOTALL)
        # Some scripts have no spaces, and then the last word's end may be far back.
        return found[0] if head != text and found and found.end() > len(head) * 3 // 4 else head
