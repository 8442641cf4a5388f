"""An example as the tokens that a person reads."""

from __future__ import annotations

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace
from typing import TYPE_CHECKING, Any

from tokenloom.examples import IGNORE

if TYPE_CHECKING:
    from tokenloom.store.store import Store


@dataclass(frozen=True)
class Token:
    """`width` counts the positions that it stands for: a clip's slots are shown as one."""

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
    store: Store, example: Mapping[str, Any], most: int | None = None, focus: int | None = None
) -> list[Token]:
    """Past `most` tokens: those around `focus`, or else the first and the last.

    A decoder's labels follow the encoder's tokens.
    """
    ids, labels = (example[key].tolist() for key in ("input_ids", "labels"))
    if store.manifest.objective == "seq2seq":
        ids, labels = ids + labels, [IGNORE] * len(ids) + labels
    words = list(example.get("word_ids", ()))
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
        for span in _spans(len(ids), most or len(ids), focus)
        for position, text in enumerate(store.tokenizer.token_texts(ids[span]), span.start)
    ]
    return _with_clips(tokens, example.get("clips", ()))


def _spans(length: int, most: int, focus: int | None) -> list[slice]:
    if length <= most:
        return [slice(0, length)]
    if focus is None:
        return [slice(0, most // 2), slice(length - most // 2, length)]
    start = min(max(focus - most // 2, 0), length - most)
    return [slice(start, start + most)]


def _with_clips(tokens: list[Token], clips: Sequence[Mapping[str, Any]]) -> list[Token]:
    for clip in clips:
        first, slots = clip["first_slot"], clip["slots"]
        name = f"[♪ {clip['duration']:.2f} s, {slots} slots]"
        tokens = [
            replace(token, text=name, width=slots) if token.position == first else token
            for token in tokens
            if not first < token.position < first + slots
        ]
    return tokens
