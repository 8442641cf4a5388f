"""Running transforms on a molecule. They speak SMILES, and the ids are made here."""

from __future__ import annotations

from collections import Counter
from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np

from tokenloom.core.arrays import Array
from tokenloom.core.errors import UsageError
from tokenloom.core.examples import Example
from tokenloom.loader.transforms import Chain, Transform, run_transform
from tokenloom.tasks.molecules.smiles import fault_in
from tokenloom.tasks.molecules.spelling import Speller

DRAWN = "drawn"


@dataclass(frozen=True)
class Drawn:
    """What became of one molecule. `unknown` are the fragment's tokens that have no id."""

    smiles: str
    fragment: str
    fragment_ids: Array
    unknown: Counter[str]


class SmilesChain(Chain):
    """The user's transforms as one. `limit` is the most tokens that a new spelling may take."""

    def __init__(self, steps: Sequence[Transform], speller: Speller, limit: int) -> None:
        super().__init__(steps)
        self._speller, self._limit = speller, limit
        self._before, self._after = speller.frame

    def __call__(self, example: Example, generator: np.random.Generator) -> Example:
        body = slice(len(self._before), -len(self._after))
        own = {"stored_smiles": example["smiles"], "body": body}
        example = example | own
        for step in self._steps:
            made = run_transform(step, example, generator)
            if made["smiles"] != example["smiles"] and made["input_ids"] is example["input_ids"]:
                made |= self._respelled(made["smiles"]) or {"smiles": example["smiles"]}
            example = made
        drawn = self._drawn(example)
        used = *own, "fragment", "fragment_ids"
        return {key: value for key, value in example.items() if key not in used} | {DRAWN: drawn}

    def _respelled(self, smiles: str) -> dict[str, Any] | None:
        if fault_in(smiles):
            return None
        ids = self._speller.ids(smiles)
        whole = np.concatenate([self._before, ids, self._after])
        if len(whole) > self._limit or self._speller.unknown(smiles, ids):
            return None
        return {"input_ids": whole, "labels": whole}

    def _drawn(self, example: Example) -> Drawn:
        smiles = example["smiles"]
        if (ids := example.get("fragment_ids")) is not None:
            return Drawn(smiles, self._speller.tokenizer.decode(ids), np.asarray(ids), Counter())
        if (fragment := example.get("fragment") or "") and (fault := fault_in(fragment)):
            raise UsageError(f"A transform gave {smiles} a fragment that is not SMILES: {fault}")
        ids = self._speller.ids(fragment)
        return Drawn(smiles, fragment, ids, self._speller.unknown(fragment, ids))
