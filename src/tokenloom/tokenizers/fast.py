"""fastokens as the engine, with the texts that it may get wrong sent to the reference."""

from __future__ import annotations

import unicodedata
from collections.abc import Callable, Collection, Sequence
from dataclasses import dataclass
from importlib.metadata import version
from typing import Any

import numpy as np

from tokenloom.core.arrays import Ragged
from tokenloom.tokenizers import digits
from tokenloom.tokenizers.base import Engine
from tokenloom.tokenizers.patterns import finder_of

Doubt = Callable[[list[str]], list[int]]
"""Picks out the texts on which the engines may differ."""


class NoFastEngine(Exception):
    """Says which part of a tokenizer stands in the way."""


def spelling_any(spellings: Collection[str]) -> Doubt:
    finds = finder_of(spellings)
    return lambda texts: [row for row, text in enumerate(texts) if finds(text)]


def not_in_nfc(texts: list[str]) -> list[int]:
    return [row for row, text in enumerate(texts) if not unicodedata.is_normalized("NFC", text)]


@dataclass
class FastEngine:
    """fastokens, and what is done around it to give the reference's ids.

    Attributes:
        tokenizer: fastokens' own.
        reference: Loads the engine that is always right.
        doubts: What goes to the reference.
        prepare: Does to a text what fastokens cannot.
        cuts_digits: See `digits`.
        first_spare: A text that yields an id from here on goes to the reference too.
        shift: Is added to every id.
    """

    tokenizer: Any
    reference: Callable[[], Engine]
    doubts: Sequence[Doubt] = ()
    prepare: Callable[[str], str] | None = None
    cuts_digits: bool = False
    first_spare: int | None = None
    shift: int = 0
    name: str = f"fastokens {version('fastokens')}"

    def encode(self, texts: list[str]) -> Ragged:
        prepared = list(map(self.prepare, texts)) if self.prepare else texts
        parts, firsts = digits.cut(prepared) if self.cuts_digits else (prepared, slice(None))
        try:
            values, ends = self.tokenizer.encode_batch_flat(parts)
        except ValueError:  # Its regex engine gives up on some extreme texts.
            return self.reference().encode(texts)
        ids = Ragged(np.frombuffer(values, np.uint32), np.frombuffer(ends, np.int64)[firsts])
        if self.shift:
            ids = Ragged(ids.values + np.uint32(self.shift), ids.offsets)
        unsure = [row for doubt in self.doubts for row in doubt(texts)]
        if self.first_spare and ids.values.max(initial=0) >= self.first_spare:
            spares = np.flatnonzero(ids.values >= self.first_spare)
            unsure += (np.searchsorted(ids.offsets, spares, "right") - 1).tolist()
        if not unsure:
            return ids
        rows = np.unique(unsure)
        return ids.replace(rows, self.reference().encode([texts[row] for row in rows]))
