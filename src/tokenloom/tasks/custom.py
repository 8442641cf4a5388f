"""The short ways for an outside package to add a task or a dialect."""

from __future__ import annotations

import dataclasses
from collections.abc import Callable, Iterable, Mapping, Sequence
from functools import partial
from typing import Any

import numpy as np

from tokenloom.building.encoder import Encoder
from tokenloom.chat.messages import Conversation
from tokenloom.chat.writing import conversation_row, writers
from tokenloom.core import registry
from tokenloom.core.arrays import Array
from tokenloom.core.errors import BadRecord, UsageError, quote
from tokenloom.core.examples import IGNORE, Examples
from tokenloom.core.log import Log
from tokenloom.core.options import Options
from tokenloom.core.records import Dialect, Record
from tokenloom.core.rows import Row
from tokenloom.core.spec import TaskSpec
from tokenloom.store import format_1
from tokenloom.tasks.text.records import Document
from tokenloom.tokenizers.base import Tokenizer

Encode = Callable[[Any, Tokenizer], Mapping[str, Any] | Iterable[Mapping[str, Any]]]

# A task that is registered under the name of one of 0.1's keeps these parts of that one's spec.
_READING = (
    *("options", "dialects", "keys", "keys_enough_alone", "containers"),
    *("prepare_inputs", "prepare_row", "tokenizers", "writers"),
)


def register_task(name: str, encode: Encode, *, pack: bool = False) -> None:
    """Add a next-token task. For one with options, fields or a scorer of its own, see `register`.

    Args:
        name: A dialect that is registered with this as its `task` gives it its records.
        encode: `encode(record, tokenizer)` returns or yields examples, each a mapping with
            `input_ids` and `labels`. It raises `BadRecord` to reject the record.
        pack: Makes packing the default.

    Examples:
        >>> def echo(record, tokenizer):
        ...     ids = tokenizer.encode([record.text])[0].tolist()
        ...     return {"input_ids": ids + ids, "labels": [-100] * len(ids) + ids}
        >>> tokenloom.register_task("echo", echo, pack=True)
    """
    encoder = partial(FunctionEncoder, encode=encode, pack=pack)
    spec = TaskSpec(name=name, encoder=encoder, writers=writers(_as_row))
    if name in format_1.TASKS:
        replaced = registry.built_in()[name]
        spec = dataclasses.replace(spec, **{part: getattr(replaced, part) for part in _READING})
    registry.register(spec)


def register_dialect(
    name: str,
    *,
    matches: Callable[[Row], bool],
    parse: Callable[[Row], Record | Row],
    task: str = "chat",
) -> None:
    """Teach tokenloom another way of writing records. It is tried before the built-in ones.

    Args:
        name: What messages call it.
        matches: Whether a row is in this dialect.
        parse: Gives a typed record, or a row in one of the built-in dialects. It raises
            `BadRecord` to reject one.
        task: The task that its records are for.

    Examples:
        >>> tokenloom.register_dialect(
        ...     "tickets",
        ...     matches=lambda row: "ticket" in row,
        ...     parse=lambda row: {"prompt": row["ticket"], "completion": row["resolution"]},
        ... )
    """
    registry.outside_dialects[name] = Dialect(name, task, matches, parse)


def _as_row(record: Record, dialect: str) -> Row:
    if isinstance(record, Document):
        return {"text": record.text}
    if isinstance(record, Conversation):
        return conversation_row(record, dialect)
    raise BadRecord(
        "unsupported-message", f"a {type(record).__name__} cannot be written as {dialect}"
    )


class FunctionEncoder(Encoder):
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
                f"The task {self.options['task']} gave an example with {quote(sorted(keys), 200)}. "
                "It must have input_ids and labels, and a store would keep nothing else."
            )
        ids, labels = np.asarray(example["input_ids"]), np.asarray(example["labels"])
        if ids.shape != labels.shape or not ((labels == ids) | (labels == IGNORE)).all():
            raise UsageError(
                f"The task {self.options['task']} must give each token its own id as label, or "
                f"{IGNORE}. Labels are not shifted."
            )
        if ((ids < 0) | (ids >= len(self.tokenizer.pieces))).any():
            raise UsageError(f"The task {self.options['task']} gave an id outside the vocabulary.")
        return ids, labels != IGNORE
