"""Adding conditions to a padded batch of molecules."""

from __future__ import annotations

from collections import Counter
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np

from tokenloom.arrays import Array, Ragged
from tokenloom.loader.batch import Batch
from tokenloom.loader.lane import EXAMPLE, STORE
from tokenloom.loader.molecules.context import FRAGMENT, hidden
from tokenloom.loader.molecules.steps import DRAWN, Drawn
from tokenloom.loader.schedule import Order
from tokenloom.loader.transforms import generator_for
from tokenloom.store.shard import ShardData, to_numpy
from tokenloom.store.store import Store

_NO_IDS = np.empty(0, np.int64)
_NONE_UNKNOWN = Counter[str]()


@dataclass(frozen=True)
class MoleculeCollator:
    """With `prebuilt`, fragments come straight from the stores, as `Fragments` would draw them."""

    collate: Callable[[Order], Batch]
    stores: Sequence[Store]
    seed: int
    keys: list[str]
    rates: Mapping[str, float]
    prebuilt: bool

    @property
    def settings(self) -> dict[str, Any]:
        """What a resumed run must keep."""
        return {"context_keys": sorted(self.keys), "context_dropout": dict(self.rates)}

    def __call__(self, order: Order) -> Batch:
        batch = self.collate(order)
        tables = [group.table[:, [STORE, EXAMPLE]] for group in order.groups]
        table = np.concatenate(tables or [np.empty((0, 2), np.int64)])
        epochs = np.repeat([group.epoch for group in order.groups], list(map(len, tables)))
        places = np.column_stack([epochs.astype(np.int64), table])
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
            found: list[Any] = [
                s.context[name][row].as_py() if name in s.context else None for s, row in cells
            ]
            holder = next(store for store in self.stores if name in store.context)
            values = np.zeros(rows, np.float32 if holder.context[name] is None else np.int64)
            mask = np.zeros(rows, bool)
            mask[: len(found)] = self._shown(name, places) & np.array(
                [v is not None for v in found], bool
            )
            values[mask] = [value for value, on in zip(found, mask.tolist(), strict=False) if on]
            batch["context"][name], batch["context_mask"][name] = values, mask
        return batch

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
