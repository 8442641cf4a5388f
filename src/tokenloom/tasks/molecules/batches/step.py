"""Adding conditions to a padded batch of molecules."""

from __future__ import annotations

from collections import Counter
from typing import Any

import numpy as np

from tokenloom.core.arrays import Array, Ragged
from tokenloom.core.errors import UsageError
from tokenloom.core.examples import Example
from tokenloom.loader.pieces import EXAMPLE, STORE
from tokenloom.loader.schedule import BatchPlan
from tokenloom.loader.steps import BatchSetup, BatchStep
from tokenloom.loader.transforms import generator_for
from tokenloom.store.shard import ShardData, to_numpy
from tokenloom.tasks.molecules.batches.context import FRAGMENT, choose_keys, choose_rates, hidden
from tokenloom.tasks.molecules.batches.transforming import DRAWN, Drawn, SmilesChain
from tokenloom.tasks.molecules.spelling import Speller
from tokenloom.training.batch import Batch

_NO_IDS = np.empty(0, np.int64)
_NONE_UNKNOWN = Counter[str]()


class ConditionStep(BatchStep):
    """Without a transform that draws fragments, those that the stores have prebuilt are drawn."""

    def __init__(self, setup: BatchSetup) -> None:
        super().__init__(setup)
        self.stores, self.seed = setup.stores, setup.seed
        keys, dropout = setup.options["context_keys"], setup.options["context_dropout"]
        self.active = not setup.prompts_only and len({store.task for store in self.stores}) == 1
        if not self.active:
            if keys or dropout:
                raise UsageError("Conditions need stores of molecules alone.")
            return
        self.keys, transforms = choose_keys(self.stores, keys), list(setup.transforms)
        kinds = {store.manifest.options.get("fragments") for store in self.stores}
        asked = [each.kind for each in transforms if hasattr(each, "kind")]
        if len(kinds) > 1 and not asked:
            raise UsageError("The stores have different fragments. Pass transform=Fragments(kind).")
        self.prebuilt = None if len(kinds) > 1 else kinds.pop()
        if setup.rule.shares_rows:
            if self.keys or self.prebuilt or transforms:
                raise UsageError(
                    "Conditions and transforms need a molecule a row. Pad or bucket them."
                )
            self.active = False
            return
        self.rates = choose_rates(dropout, self.keys)
        self.settings = {"context_keys": sorted(self.keys), "context_dropout": self.rates}
        if not transforms or (self.prebuilt and len(transforms) == 1 and asked == [self.prebuilt]):
            self.transforms = []
            return
        first = [_draw_prebuilt] if self.prebuilt and not asked else []
        limit = setup.rule.seq_len or max(
            store.manifest.options["max_length"] for store in self.stores
        )
        self.transforms = [
            SmilesChain([*first, *transforms], Speller(self.stores[0].tokenizer), limit)
        ]

    def add_to(self, batch: Batch, plan: BatchPlan) -> None:
        if not self.active:
            return
        places = np.column_stack([np.array(plan.epochs, np.int64), plan.table[:, [STORE, EXAMPLE]]])
        cells = [self.stores[store].locate(example) for store, example in batch.examples]
        rows = len(batch["input_ids"])

        drawn: list[Drawn] | None = batch.pop(DRAWN, None)
        if drawn is None:
            drawn = [self._stored(*each) for each in zip(cells, places.tolist(), strict=True)]
        shown = self._shown(FRAGMENT, places).tolist()
        batch.smiles = [each.smiles for each in drawn]
        batch.fragments = [each.fragment * on for each, on in zip(drawn, shown, strict=True)]
        batch.unknown_tokens = sum((each.unknown for each in drawn if each.unknown), Counter())
        ids = [
            each.fragment_ids[: None if on else 0] for each, on in zip(drawn, shown, strict=True)
        ]
        batch["fragment_ids"], batch["fragment_mask"] = self._padded(ids, rows)

        batch["context"], batch["context_mask"] = {}, {}
        for name in self.keys:
            members = ((shard.members("context").get(name), row) for shard, row in cells)
            found: list[Any] = [None if own is None else own[row].as_py() for own, row in members]
            holder = next(store for store in self.stores if name in store.context)
            values = np.zeros(rows, np.float32 if holder.context[name] is None else np.int64)
            mask = np.zeros(rows, bool)
            mask[: len(found)] = self._shown(name, places) & np.array(
                [v is not None for v in found], bool
            )
            values[mask] = [value for value, on in zip(found, mask.tolist(), strict=False) if on]
            batch["context"][name], batch["context_mask"][name] = values, mask

    def _stored(self, cell: tuple[ShardData, int], place: list[int]) -> Drawn:
        shard, row = cell
        smiles = shard.columns["smiles"][row].as_py()
        choices = shard.columns["fragments"][row].values if self.prebuilt else ()
        if not len(choices):
            return Drawn(smiles, "", _NO_IDS, _NONE_UNKNOWN)
        # With one to choose from, the cost of seeding a generator can be spared.
        epoch, *example = place
        pick = len(choices) > 1 and generator_for(self.seed, epoch, *example, 0).integers(
            len(choices)
        )
        ids = to_numpy(shard.columns["fragments_ids"][row].values[int(pick)].values)
        return Drawn(smiles, choices[int(pick)].as_py(), ids, _NONE_UNKNOWN)

    def _shown(self, name: str, places: Array) -> Array:
        if name not in self.rates:
            return np.ones(len(places), bool)
        return ~hidden(name, self.rates[name], places, self.seed)

    def _padded(self, fragments: list[Array], rows: int) -> tuple[Array, Array]:
        every = Ragged.from_arrays(fragments + [_NO_IDS] * (rows - len(fragments)))
        mask = np.arange(max(every.lengths.max(), 1)) < every.lengths[:, None]
        ids = np.full(mask.shape, self.stores[0].manifest.tokenizer.pad_id, np.int64)
        ids[mask] = every.values
        return ids, mask


def _draw_prebuilt(example: Example, generator: np.random.Generator) -> dict[str, str]:
    choices = example["fragments"]
    return {"fragment": choices[generator.integers(len(choices))] if choices else ""}
