"""Tokenizers of SentencePiece's kind, which write a space as "▁" and may put one before a text."""

from __future__ import annotations

import re
from collections.abc import Container
from dataclasses import dataclass
from itertools import pairwise
from typing import Any, Literal

from tokenloom.tokenizers.definitions import Definition, has_flag, steps_of

MARK = "▁"
REPLACING = {"type": "Replace", "pattern": {"String": " "}, "content": MARK}
PREPENDING = {"type": "Prepend", "prepend": MARK}
BYTE_PIECES = {f"<0x{byte:02X}>": byte for byte in range(256)}
Scheme = Literal["never", "first", "always", "regardless"]


@dataclass(frozen=True)
class Spaces:
    """Where a space is put: before the `first` stretch between added tokens, or `always`.

    A stretch that starts with a space gets none, unless the scheme is `regardless`.
    """

    scheme: Scheme
    added: re.Pattern[str]

    def places(self, text: str) -> list[int]:
        if self.scheme == "never":
            return []
        if self.scheme == "first":
            starts = [0] if text and not self.added.match(text) else []
        else:
            edges = [0, *(at for token in self.added.finditer(text) for at in token.span())]
            ends = [*edges[1::2], len(text)]
            starts = [start for start, end in zip(edges[::2], ends, strict=True) if start < end]
        if self.scheme == "regardless":
            return starts
        return [start for start in starts if text[start] not in (" ", MARK)]

    def insert(self, text: str) -> str:
        if not (places := self.places(text)):
            return text
        return " ".join([text[start:stop] for start, stop in pairwise([0, *places, len(text)])])


def spells_every_byte(pieces: Container[str]) -> bool:
    """Whether no text is unknown. Gemma 2 has a tab in place of that byte's token."""
    return all(
        piece in pieces or (byte < 128 and chr(byte) in pieces)
        for piece, byte in BYTE_PIECES.items()
    )


def scheme_of(definition: Definition) -> Scheme | None:
    """None if the tokenizer does anything else to a text before its model gets it."""
    scheme: Any
    match steps_of(definition.get("normalizer")), steps_of(definition.get("pre_tokenizer")):
        # Gemma splits at spaces once it has replaced them all.
        case steps, [] | [{"type": "Split", "pattern": {"String": " "}, "invert": False}] if (
            steps in ([REPLACING], [PREPENDING, REPLACING])
        ):
            scheme = "never" if steps == [REPLACING] else "regardless"
        case [], [{"type": "Metaspace", "replacement": "▁", "split": False} as step]:
            scheme = step.get("prepend_scheme", "always")
        case _:
            return None
    if has_flag(definition, "normalized", "single_word"):
        return None
    # Tokens that take or hold spaces would meet the ones that are put in.
    spellings = "".join(token["content"] for token in definition["added_tokens"])
    if scheme != "never" and (" " in spellings or has_flag(definition, "lstrip", "rstrip")):
        return None
    return scheme  # type: ignore[no-any-return]
