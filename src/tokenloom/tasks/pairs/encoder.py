"""Translation pairs: a user's turn and its reply, or an encoder's input and a decoder's labels."""

from __future__ import annotations

import dataclasses
from collections.abc import Sequence

import numpy as np
import pyarrow as pa

from tokenloom.building.encoder import Encoder
from tokenloom.chat.choosing import chat_encoder, templated_chat_encoder
from tokenloom.chat.insertions import Insertions
from tokenloom.chat.messages import Conversation, Message
from tokenloom.core.arrays import Ragged
from tokenloom.core.examples import IGNORE, Examples
from tokenloom.core.framing import frame, unframed
from tokenloom.core.log import Log
from tokenloom.core.schema import Field
from tokenloom.tasks.pairs import PairsOptions
from tokenloom.tasks.pairs.records import Pair
from tokenloom.tokenizers.base import Tokenizer


class PairsEncoder(Encoder):
    options: PairsOptions

    def __init__(self, tokenizer: Tokenizer, options: PairsOptions) -> None:
        super().__init__(tokenizer, options)
        languages = [Field(name, pa.string()) for name in ("source_lang", "target_lang")]
        if options["layout"] == "seq2seq":
            self.objective = "seq2seq"
            self.fields = [
                *languages,
                Field("labels", pa.list_(pa.int32()), "example", IGNORE, "labels"),
            ]
            return
        if tokenizer.main is tokenizer:
            self.inner = self._chat = chat_encoder(tokenizer, options)
        else:
            self._inserting = templated_chat_encoder(tokenizer, options)
            self.inner = self._chat = self._inserting
        self.fields, self.template = [*self._chat.fields, *languages], self._chat.template

    def encode(self, records: Sequence[Pair], log: Log) -> Examples:
        examples = (
            self._seq2seq(records) if self.objective == "seq2seq" else self._turns(records, log)
        )
        columns = dict(examples.columns)
        for name in ("source_lang", "target_lang"):
            columns[name] = pa.array([self.options[name]] * len(examples), pa.string())
        return dataclasses.replace(examples, columns=columns)

    def _seq2seq(self, records: Sequence[Pair]) -> Examples:
        own = self.tokenizer.frame
        ids, labels = (frame(unframed(side, *own), *own) for side in self._sides(records))
        column = pa.ListArray.from_arrays(
            labels.offsets.astype(np.int32), labels.values.astype(np.int32)
        )
        return Examples(
            ids, np.zeros(len(ids.values), bool), np.arange(len(ids)), {"labels": column}
        )

    def _turns(self, records: Sequence[Pair], log: Log) -> Examples:
        if self.tokenizer.main is self.tokenizer:
            return self._chat.encode(
                [self._exchange(each, each.asked, each.target) for each in records], log
            )
        insertions = Insertions(self.tokenizer.pieces[self.tokenizer.require_eos()])
        sources, targets = self._sides(records)
        marked = [
            self._exchange(each, insertions.add(sources[row]), insertions.add(targets[row]))
            for row, each in enumerate(records)
        ]
        return self._inserting.encode_with(insertions, marked, log)[0]

    def _sides(self, records: Sequence[Pair]) -> tuple[Ragged, Ragged]:
        options = self.options

        def encode(language: str | None, texts: list[str]) -> Ragged:
            return self.tokenizer.encode_in(
                language, texts, literal=options["special_tokens"] == "text"
            )

        targets = encode(options["target_lang"], [each.target for each in records])
        if self.tokenizer.main is self.tokenizer or options["questions_lang"] in (
            None,
            options["source_lang"],
        ):
            return encode(options["source_lang"], [each.asked for each in records]), targets
        questions = encode(options["questions_lang"], [each.question for each in records])
        sources = encode(
            options["source_lang"], [each.asked.removeprefix(each.question) for each in records]
        )
        rows = [np.concatenate([questions[row], sources[row]]) for row in range(len(records))]
        return Ragged.from_arrays(rows), targets

    def _exchange(self, pair: Pair, asked: str, answer: str) -> Conversation:
        # Lines are trimmed, so without a template nothing else would keep the two sides apart.
        asked += "" if self._chat.has_template else "\n"
        messages = [Message("user", asked), Message("assistant", answer)]
        return Conversation(messages, two_field=True, line=pair.line)
