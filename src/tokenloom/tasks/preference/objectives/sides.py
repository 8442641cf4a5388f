"""Objectives over records that have a chosen side, a rejected one, or both."""

from __future__ import annotations

import warnings
from abc import abstractmethod
from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any, NoReturn

import numpy as np
import pyarrow.compute as pc

from tokenloom.core.arrays import Array, Ragged
from tokenloom.core.errors import TokenloomWarning, UsageError, plural
from tokenloom.store.store import Store
from tokenloom.training.libraries import torch
from tokenloom.training.loss import share_of_step
from tokenloom.training.objectives.base import Objective
from tokenloom.training.objectives.tokens import BesideTokens

_CHOICES = (
    "Pass objective=DPO(reference) or objective=Reward(), from tokenloom.objectives. For a loss of "
    "your own, pass objective=OwnLoss() and call batch.logprobs(model)."
)


class _WithSides(BesideTokens):
    packs = shifts = keeps_groups_whole = counts_groups = True

    def for_stores(self, stores: Sequence[Store]) -> Objective:
        for store in stores:
            if not store.schema.with_role("side"):
                raise UsageError(
                    f"{type(self).__name__} needs chosen and rejected answers, and {store.name} "
                    f"holds {store.task}."
                )
        return self

    def add_to(self, batch: Any, stores: Sequence[Store]) -> None:
        batch.sides, batch.records = [], []
        count, last, seen = 0, None, set[int]()
        for number, example in batch.examples:
            shard, row = stores[number].locate(example)
            record = number, stores[number].record_key(example)
            # In a mixture, a record may follow itself.
            if record != last or example in seen:
                count, last, seen = count + 1, record, set()
            seen.add(example)
            batch.sides.append(shard.columns[_side_column(stores[number])][row].as_py())
            batch.records.append(count - 1)


@dataclass(frozen=True)
class OwnLoss(_WithSides):
    """Serves whole records, for a loss that you make from `batch.logprobs` and `batch.sides`.

    `batch.records` says which examples belong together, and `batch.step_targets` counts the
    records in the optimiser step.

    Examples:
        >>> loader = tokenloom.Loader("pairs.store", 4096, objective=OwnLoss())
    """

    name = "own-loss"

    def as_default(self, stores: Sequence[Store]) -> Objective:
        for store in stores:
            if _are_pairs(store).any():
                raise UsageError(f"{store.name} holds pairs, which have no one loss. {_CHOICES}")
        message = (
            f"{stores[0].name} holds good and bad answers, and model(**batch) would teach both. "
            "Make a loss from batch.logprobs and batch.sides, and say so with objective=OwnLoss()."
        )
        warnings.warn(message, TokenloomWarning, stacklevel=4)
        return self

    def loss(self, batch: Any, model: Any, label_smoothing: float) -> NoReturn:
        raise UsageError(f"Training on every answer would teach the rejected ones too. {_CHOICES}")


class Pairwise(_WithSides):
    """The mean over pairs of `-log sigmoid(chosen reward - rejected reward - margin)`."""

    def for_stores(self, stores: Sequence[Store]) -> Objective:
        super().for_stores(stores)
        for store in stores:
            require_pairs(store, type(self).__name__, "For a loss such as KTO, use OwnLoss().")
        return self

    @abstractmethod
    def rewards(self, batch: Any, model: Any) -> tuple[Any, Any, Any]:
        """Each example's share of its side's reward, the model's output, and its layout."""

    def margins(self, batch: Any) -> Any:
        """For each example, by how much its pair's chosen side must lead."""
        return np.zeros(len(batch.examples), np.float32)

    def loss(self, batch: Any, model: Any, label_smoothing: float) -> Any:
        rewards, output, layout = self.rewards(batch, model)
        records = np.array(batch.records, np.int64)
        _, firsts, sizes = np.unique(records, return_index=True, return_counts=True)
        places = torch.as_tensor(places_of_sides(batch), device=rewards.device)
        by_side = rewards.new_zeros(2 * len(firsts)).index_add(0, places, rewards)
        chosen, rejected = by_side[::2], by_side[1::2]
        lead = chosen - rejected
        logits = lead - torch.as_tensor(self.margins(batch), device=lead.device)[firsts]
        softplus = torch.nn.functional.softplus
        losses = (1 - label_smoothing) * softplus(-logits) + label_smoothing * softplus(logits)
        measured = {
            "margin": lead,
            "accuracy": (lead > 0).float(),
            "chosen_reward": chosen,
            "rejected_reward": rejected,
        }
        batch.metrics = {name: values.detach() for name, values in measured.items()}
        return share_of_step(
            losses.sum(), len(firsts), batch, model, output, layout, 1 / sizes[records]
        )


def places_of_sides(batch: Any) -> Array:
    """For each example, `2 * pair` if it is of the chosen side, and one more if not."""
    return np.array(
        [
            2 * pair + (side != "chosen")
            for pair, side in zip(batch.records, batch.sides, strict=True)
        ],
        np.int64,
    )


def require_pairs(store: Store, what: str, otherwise: str) -> None:
    if len(alone := np.flatnonzero(~_are_pairs(store))):
        first = store[store.group_offsets[alone[0]]]
        raise UsageError(
            f"{what} needs pairs, and {store.name} has {plural(len(alone), 'record')} with one "
            f"side alone, from {first['file']}:{first['line']}. Build the pairs into a store of "
            f"their own. {otherwise}"
        )


def _are_pairs(store: Store) -> Array:
    """For each record, whether it has both sides."""
    if not len(store):
        return np.empty(0, bool)
    is_chosen = pc.equal(store.column(_side_column(store)), "chosen").to_numpy()
    chosen, rejected = (Ragged(own, store.group_offsets).sums() for own in (is_chosen, ~is_chosen))
    both: Array = (chosen > 0) & (rejected > 0)
    return both


def _side_column(store: Store) -> str:
    field = store.schema.with_role("side")
    assert field is not None
    return field.name
