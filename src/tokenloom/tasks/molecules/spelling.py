"""SMILES as ids, by a vocabulary of SMILES tokens or by a model's own tokenizer."""

from __future__ import annotations

from collections import Counter
from dataclasses import dataclass

import numpy as np

from tokenloom.core.arrays import Array, Ragged
from tokenloom.tasks.molecules.smiles import TOKEN
from tokenloom.tasks.molecules.vocabulary import SmilesTokenizer
from tokenloom.tokenizers.base import Tokenizer


@dataclass(frozen=True)
class Speller:
    tokenizer: Tokenizer

    @property
    def frame(self) -> tuple[list[int], list[int]]:
        """A model that is to write molecules from nothing needs a token to start from."""
        before, after = self.tokenizer.frame
        after = after or [self.tokenizer.require_eos()]
        start = self.tokenizer.id_of(self.tokenizer.named.get("bos_token"))
        return before or [after[-1] if start is None else start], after

    def ids(self, smiles: str) -> Array:
        if isinstance(self.tokenizer, SmilesTokenizer):
            return np.array(self.tokenizer.ids_of(TOKEN.findall(smiles)), np.int64)
        return self.tokenizer.encode_in(None, [smiles], literal=True)[0].astype(np.int64)

    def rows_with_unknown(self, ids: Ragged) -> Array:
        if "unk_token" not in self.tokenizer.named:
            return np.empty(0, np.int64)
        places = np.flatnonzero(ids.values == self.tokenizer.unknown_id)
        return np.unique(ids.offsets.searchsorted(places, "right") - 1)

    def unknown(self, smiles: str, ids: Array) -> Counter[str]:
        """The tokens of a string that the vocabulary lacks."""
        name = self.tokenizer.named.get("unk_token")
        places = np.flatnonzero(ids == self.tokenizer.unknown_id) if name else ()
        if not len(places):
            return Counter()
        if isinstance(self.tokenizer, SmilesTokenizer):
            tokens = TOKEN.findall(smiles)
            return Counter(tokens[place] for place in places)
        return Counter({str(name): len(places)})


def name_tokens(counts: Counter[str], most: int = 50) -> str:
    ranked = sorted(counts.items(), key=lambda pair: (-pair[1], pair[0]))
    named = ", ".join(f"{token} × {count:,}" for token, count in ranked[:most])
    return named + (f", and {len(ranked) - most:,} others" if len(ranked) > most else "")
