"""What a loader's arguments ask of a batch of molecules."""

from __future__ import annotations

import dataclasses
from collections.abc import Callable, Mapping, Sequence

import numpy as np

from tokenloom.errors import UsageError
from tokenloom.loader.batch import Batch
from tokenloom.loader.collate import Collator
from tokenloom.loader.molecules.collate import MoleculeCollator
from tokenloom.loader.molecules.context import choose_keys, choose_rates
from tokenloom.loader.molecules.steps import Steps
from tokenloom.loader.schedule import Order
from tokenloom.loader.transforms import Example, Transform, Transforming
from tokenloom.tasks.molecules.spelling import Speller


def molecule_collator(
    plain: Collator,
    steps: list[Transform],
    seed: int,
    keys: Sequence[str] | None,
    dropout: float | Mapping[str, float],
) -> Callable[[Order], Batch]:
    """Without a transform that draws fragments, those that the stores have prebuilt are drawn."""
    stores = plain.stores
    chosen = choose_keys(stores, keys)
    kinds = {store.manifest.options.get("fragments") for store in stores}
    asked = [step.kind for step in steps if hasattr(step, "kind")]
    if len(kinds) > 1 and not asked:
        raise UsageError("The stores have different fragments. Pass transform=Fragments(kind).")
    prebuilt = None if len(kinds) > 1 else kinds.pop()
    if plain.batching == "pack":
        if chosen or asked or prebuilt or steps:
            raise UsageError("Conditions and transforms need a molecule a row. Pad or bucket them.")
        return plain

    if prebuilt and len(steps) == 1 and asked == [prebuilt]:
        steps = []
    if steps:
        if prebuilt and not asked:
            steps = [_draw_prebuilt, *steps]
        limit = plain.seq_len or max(store.manifest.options["max_length"] for store in stores)
        joined = Steps(steps, Speller(stores[0].tokenizer), limit)
        transforming = Transforming(joined, stores, seed, plain.batching, plain.seq_len)
        plain = dataclasses.replace(plain, transforming=transforming)
    return MoleculeCollator(
        plain, stores, seed, chosen, choose_rates(dropout, chosen), bool(prebuilt)
    )


def _draw_prebuilt(example: Example, generator: np.random.Generator) -> dict[str, str]:
    choices = example["fragments"]
    return {"fragment": choices[generator.integers(len(choices))] if choices else ""}
