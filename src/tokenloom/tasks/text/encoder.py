"""Plain text: the tokenizer's BOS if it adds one, the text, then EOS, all trained."""

from __future__ import annotations

from collections.abc import Sequence

import numpy as np
import pyarrow as pa

from tokenloom.building.encoder import Encoder
from tokenloom.chat.choosing import chat_encoder
from tokenloom.chat.messages import Conversation, Message
from tokenloom.core.arrays import Ragged
from tokenloom.core.errors import BadRecord
from tokenloom.core.examples import Examples
from tokenloom.core.framing import frame, unframed
from tokenloom.core.log import Log
from tokenloom.core.schema import Field
from tokenloom.tasks.text import TextOptions
from tokenloom.tasks.text.records import Document
from tokenloom.tokenizers.base import Tokenizer


def text_encoder(tokenizer: Tokenizer, options: TextOptions) -> Encoder:
    return (ReplyEncoder if options["as_reply"] else TextEncoder)(tokenizer, options)


class TextEncoder(Encoder):
    options: TextOptions
    fit = "split"
    batching = "pack"

    def __init__(self, tokenizer: Tokenizer, options: TextOptions) -> None:
        super().__init__(tokenizer, options)
        self.fields = [Field("language", pa.string())] if options["language"] else []
        stop = options["stop_token"]
        self._stop = tokenizer.single_id(stop) if stop else tokenizer.require_eos()

    def encode(self, records: Sequence[Document], log: Log) -> Examples:
        texts = [record.text for record in records]
        ids = self.tokenizer.encode_in(self.options["language"], texts, literal=False)
        self._count_special(records, ids, log)
        kept = np.flatnonzero(ids.lengths)
        if len(kept) < len(ids):
            for row in np.flatnonzero(ids.lengths == 0):
                log.reject(records[row].line, BadRecord("empty-text", "the document has no tokens"))
            ids = ids.take(kept)
        own = self.tokenizer.frame[0], [self._stop]
        ids = frame(unframed(ids, *own), *own)
        language = self.options["language"]
        columns = {"language": pa.array([language] * len(ids), pa.string())} if language else {}
        return Examples(ids, np.ones(len(ids.values), bool), kept, columns)

    def _count_special(self, records: Sequence[Document], ids: Ragged, log: Log) -> None:
        special = list(self.tokenizer.special.values()) or [len(self.tokenizer.pieces)]
        tokens = np.flatnonzero((ids.values >= min(special)) & (ids.values <= max(special)))
        tokens = tokens[np.isin(ids.values[tokens], special)]
        for row in np.unique(np.searchsorted(ids.offsets, tokens, "right") - 1):
            # The unknown token is special too, and comes without being spelled.
            if self.tokenizer.special_pattern.search(records[row].text):
                log.tally(
                    "note",
                    "special-token-in-text",
                    records[row].line,
                    "documents that spell out a special token: {count}\n"
                    "Each such spelling is encoded as that token.",
                )


class ReplyEncoder(Encoder):
    """Each document as an assistant turn of the chat template."""

    fit = "replies"
    batching = "pack"

    def __init__(self, tokenizer: Tokenizer, options: TextOptions) -> None:
        super().__init__(tokenizer, options)
        self.inner = self._chat = chat_encoder(tokenizer, options)
        self.fields, self.template = self._chat.fields, self._chat.template

    def encode(self, records: Sequence[Document], log: Log) -> Examples:
        turns = [
            Conversation([Message("assistant", each.text)], line=each.line) for each in records
        ]
        return self._chat.encode(turns, log)
