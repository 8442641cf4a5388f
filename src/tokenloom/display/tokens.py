"""An example as the tokens that a person reads."""

from __future__ import annotations

from collections.abc import Mapping
from dataclasses import dataclass, replace
from typing import Any, Protocol

import numpy as np

from tokenloom.core.examples import IGNORE
from tokenloom.core.schema import Field, Schema
from tokenloom.core.spec import TaskSpec
from tokenloom.tokenizers.base import Tokenizer


class Shown(Protocol):
    """What is needed of a store to show its examples."""

    schema: Schema

    @property
    def spec(self) -> TaskSpec: ...

    @property
    def tokenizer(self) -> Tokenizer: ...

    @property
    def label_names(self) -> list[str] | None: ...


@dataclass(frozen=True)
class Token:
    """`width` counts the positions that it stands for: a span may be shown as one."""

    position: int
    text: str
    labelled: bool = False
    special: bool = False
    tag: str | None = None
    loss: float | None = None
    prediction: str | None = None
    """What the model gave instead, where it was wrong."""
    marked: bool = False
    width: int = 1
    continues: bool = False
    """Whether it is a later piece of a tagged word."""


def tokens_of(
    store: Shown, example: Mapping[str, Any], most: int | None = None, focus: int | None = None
) -> list[Token]:
    """Past `most` tokens: those around `focus`, or else the first and the last."""
    schema, (ids, labels) = store.schema, ids_and_labels(store, example)
    numbered = schema.with_role("word-index")
    words = list(example.get(numbered.name, ())) if numbered else []
    later = {n for n in range(1, len(words)) if words[n] == words[n - 1] >= 0}
    names, special = store.label_names, set(store.tokenizer.special.values())
    tokens = [
        Token(
            position,
            text,
            labels[position] != IGNORE,
            ids[position] in special,
            names[labels[position]] if names and labels[position] != IGNORE else None,
            continues=position in later,
        )
        for part in _parts(len(ids), most or len(ids), focus)
        for position, text in enumerate(store.tokenizer.token_texts(ids[part]), part.start)
    ]
    for field in schema.at("span") if store.spec.span_text else ():
        for span in example.get(field.name, ()):
            tokens = _as_one(tokens, span, field, store.spec)
    return tokens


def ids_and_labels(store: Shown, example: Mapping[str, Any]) -> tuple[list[int], list[int]]:
    """As they are shown: a decoder's labels follow the encoder's tokens."""
    ids, labels = example["input_ids"].tolist(), np.asarray(example["labels"]).tolist()
    if not store.schema.labels_stand_apart:
        return ids, labels
    decoded = labels if store.schema.decoder_labels and not store.label_names else []
    return ids + decoded, [IGNORE] * len(ids) + decoded


def _parts(length: int, most: int, focus: int | None) -> list[slice]:
    if length <= most:
        return [slice(0, length)]
    if focus is None:
        return [slice(0, most // 2), slice(length - most // 2, length)]
    start = min(max(focus - most // 2, 0), length - most)
    return [slice(start, start + most)]


def _as_one(
    tokens: list[Token], span: Mapping[str, Any], field: Field, spec: TaskSpec
) -> list[Token]:
    assert field.span is not None
    assert spec.span_text is not None
    first, width = (span[key] for key in field.span)
    return [
        replace(token, text=spec.span_text(span), width=width) if token.position == first else token
        for token in tokens
        if not first < token.position < first + width
    ]
