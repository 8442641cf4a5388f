"""A task that an outside package gives as one function of a record."""

from __future__ import annotations

from collections.abc import Callable, Iterable, Mapping, Sequence
from typing import Any

import numpy as np

from tokenloom.arrays import Array
from tokenloom.errors import BadRecord, UsageError, quote
from tokenloom.examples import IGNORE, Examples
from tokenloom.log import Log
from tokenloom.options import Options
from tokenloom.tasks.base import Task
from tokenloom.tokenizers.base import Tokenizer

Encode = Callable[[Any, Tokenizer], Mapping[str, Any] | Iterable[Mapping[str, Any]]]


class CustomTask(Task):
    def __init__(self, tokenizer: Tokenizer, options: Options, encode: Encode, pack: bool) -> None:
        super().__init__(tokenizer, options)
        self._encode = encode
        self.batching = "pack" if pack else "pad"

    def encode(self, records: Sequence[Any], log: Log) -> Examples:
        ids, masks, owners = [], [], []
        for number, record in enumerate(records):
            try:
                made = self._encode(record, self.tokenizer)
                checked = map(self._check, [made] if isinstance(made, Mapping) else made)
                if not (kept := [example for example in checked if example[1][1:].any()]):
                    raise BadRecord("nothing-to-train", "the record gives no token a label")
            except BadRecord as reason:
                log.reject(record.line, reason)
                continue
            ids += [tokens.tolist() for tokens, _ in kept]
            masks += [mask.tolist() for _, mask in kept]
            owners += [number] * len(kept)
        return Examples.from_lists(ids, masks, owners)

    def _check(self, example: Mapping[str, Any]) -> tuple[Array, Array]:
        keys = set(example) - (
            {"attention_mask"} if np.all(example.get("attention_mask")) else set()
        )
        if keys != {"input_ids", "labels"}:
            raise UsageError(
                f"The task {self.options.task} gave an example with {quote(sorted(keys), 200)}. "
                "It must have input_ids and labels, and a store would keep nothing else."
            )
        ids, labels = np.asarray(example["input_ids"]), np.asarray(example["labels"])
        if ids.shape != labels.shape or not ((labels == ids) | (labels == IGNORE)).all():
            raise UsageError(
                f"The task {self.options.task} must give each token its own id as label, or "
                f"{IGNORE}. Labels are not shifted."
            )
        if ((ids < 0) | (ids >= len(self.tokenizer.pieces))).any():
            raise UsageError(f"The task {self.options.task} gave an id outside the vocabulary.")
        return ids, labels != IGNORE
