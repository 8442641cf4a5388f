"""A batch: what the model takes, with what a training loop needs beside it."""

from __future__ import annotations

from collections.abc import Callable, Mapping, Sequence
from functools import cached_property
from typing import Any, NamedTuple

import numpy as np

from tokenloom.core.errors import UsageError
from tokenloom.core.examples import IGNORE
from tokenloom.core.extras import require
from tokenloom.training.objectives import BY_NAME
from tokenloom.training.objectives.base import Objective
from tokenloom.training.paths import Branches, targets_of
from tokenloom.training.varlen import varlen_keywords


class Flat(NamedTuple):
    """One entry a position of the batch. `y` is what to predict at `x`, where `y_mask`."""

    x: Any
    y: Any
    y_mask: Any
    sizes: list[int]
    """The segments, padding included, that attention must keep apart. They add up to `len(x)`."""


class Shifted(NamedTuple):
    """`tgt` is the token that follows each of `src`, or -100 where there is no loss."""

    src: Any
    tgt: Any


class Batch(dict[str, Any]):
    """A mapping to pass as `model(**batch)`.

    `examples` are the (store number, example number) pairs in row order. `step_targets` counts the
    labels in the whole optimiser step, over all ranks, and is None if a transform changes them.
    Where examples have sides, it counts the records.

    Examples:
        >>> labelled = batch["labels"] != -100
    """

    examples: Sequence[tuple[int, int]] = ()
    step_targets: int | None = None
    sizes: Sequence[int] = ()
    objective = "next-token"
    criterion: Objective | None = None
    """The objective itself, whose name is `objective`."""
    required_inputs: Sequence[str] = ()
    """Keys that the model must be given. Any other of a task's goes to a model that takes it."""
    loss_inputs: Sequence[str] = ()
    """Keys that are for a loss, such as `weights`, and not for the model."""
    sides: Sequence[str] = ()
    """Where examples have sides: each one's, "chosen" or "rejected"."""
    records: Sequence[int] = ()
    """Beside `sides`: each example's record, counted from 0 in this batch."""
    metrics: Mapping[str, Any] = {}
    """What the last `loss` measured beside it: a tensor for each name, with a value a pair."""
    places: Sequence[tuple[int, int, int]] = ()
    """Each example's row, first position and length."""
    branches: Branches | None = None
    """Of a tree, in which an example's tokens do not lie side by side: its path to them."""
    answers: Sequence[list[int] | None] = ()
    """Under `prompts_only`, the ids of each reference answer."""
    fragments: Sequence[str] = ()
    """Where examples have fragments as conditions: each one's, or an empty string."""
    unknown_tokens: Mapping[str, int] = {}
    """Those of the fragments that the vocabulary lacks."""
    world_size = 1
    accumulate = 1
    loss_scale = 1
    """What `loss` is multiplied by, for a trainer that will divide it by `accumulate` again."""

    describe: Callable[[int, int], dict[str, Any]]

    @cached_property
    def info(self) -> list[dict[str, Any]]:
        """For each example, all but its tokens: its place, id, languages, lengths and tags."""
        return [self.describe(*pair) for pair in self.examples]

    @cached_property
    def smiles(self) -> list[str]:
        """Where examples have SMILES: each one's, as the batch spells it."""
        return [each["smiles"] for each in self.info]

    def __getstate__(self) -> dict[str, Any]:
        # Another process gets the descriptions, and not the stores that they come from.
        state = {**vars(self), "info": self.info}
        state.pop("describe", None)
        return state

    def _repr_html_(self) -> str | None:
        from tokenloom.display.cards import batch_cards
        from tokenloom.display.markup import style

        stores = getattr(vars(self).get("describe"), "stores", None)
        return str(style() + batch_cards(self, stores)) if stores else None

    @property
    def packed(self) -> bool:
        return "position_ids" in self and not self.branches

    @property
    def targets(self) -> int:
        """Its count of labels. In a tree, one that several examples share counts for each."""
        return int(targets_of(self).sum())

    @property
    def varlen(self) -> dict[str, Any]:
        """Where packed examples start and end, as the keywords of transformers' flash attention.

        They are `cu_seq_lens_q`, `cu_seq_lens_k`, `max_length_q` and `max_length_k`, over all rows
        end to end. A padded batch has its attention mask instead, and gives none.
        """
        return varlen_keywords(self.sizes, self["input_ids"]) if self.packed else {}

    def to(self, device: Any, *, non_blocking: bool = True) -> Batch:
        """Move the batch.

        Args:
            device: A torch device.
            non_blocking: As for a tensor.

        Returns:
            The same batch, as torch tensors on that device.

        Examples:
            >>> batch = batch.to(model.device)
        """
        torch = require("torch", "torch", "Moving a batch to a device")
        # A copy back to the CPU that does not block could be read before it has arrived.
        wait = not non_blocking or torch.device(device).type == "cpu"
        return self.map(lambda array: torch.as_tensor(array).to(device, non_blocking=not wait))

    def pin_memory(self) -> Batch:
        torch = require("torch", "torch", "Pinning a batch")
        return self.map(lambda array: torch.as_tensor(array).pin_memory())

    def map(self, function: Callable[[Any], Any]) -> Batch:
        """The same batch, with `function` applied to each of its arrays."""
        changed = type(self)(_map(function, self))
        vars(changed).update(vars(self))
        return changed

    def loss(self, model: Any, *, label_smoothing: float = 0.0) -> Any:
        """Run the model, and give this batch's share of the optimiser step's mean loss.

        Summed over accumulated batches and averaged over ranks, the gradients are those of one big
        batch. A batch of padding alone has a loss of 0.

        Args:
            model: In its wrappers, such as LoRA, DDP or FSDP.
            label_smoothing: As for torch's cross-entropy.

        Returns:
            A scalar tensor. Call `backward` on it as it is.

        Examples:
            >>> batch.loss(model).backward()
        """
        loss = self._objective().loss(self, model, label_smoothing)
        return loss if self.loss_scale == 1 else loss * self.loss_scale

    def logprobs(self, model: Any) -> Any:
        """Run the model, for a loss of your own.

        Args:
            model: A causal model, in its wrappers.

        Returns:
            The summed log-probability of the labels of each of `examples`, with gradients.

        Examples:
            >>> loss = -batch.logprobs(model).sum() * batch.world_size / batch.step_targets
        """
        return self._objective().logprobs(self, model)

    def token_logprobs(self, model: Any) -> Any:
        """Run the model, for a loss that weighs each token.

        Args:
            model: A causal model, in its wrappers.

        Returns:
            Each label's log-probability, with gradients. It is laid out like the ids, and is 0
                where there is no label.

        Examples:
            >>> perplexities = (-batch.token_logprobs(model)).exp()
        """
        return self._objective().token_logprobs(self, model)

    def _objective(self) -> Objective:
        if "labels" not in self:
            raise UsageError("A batch of prompts has no labels, and so no loss.")
        return self.criterion or BY_NAME[self.objective]()

    def shifted(self) -> Shifted:
        """The batch for a model that does not shift its labels itself.

        Returns:
            `src` and `tgt`, each one position shorter than a row.

        Examples:
            >>> src, tgt = batch.shifted()
        """
        if self.objective != "next-token" or "labels" not in self or self.branches:
            raise UsageError(
                "Only a packed or padded batch for next-token training can be shifted."
            )
        self._refuse_weights("shifted")
        return Shifted(self["input_ids"][:, :-1], self["labels"][:, 1:])

    def flat(self) -> Flat:
        """All rows end to end, as mistral-finetune has them.

        Returns:
            `x`, `y`, `y_mask` and `sizes`.

        Examples:
            >>> x, y, y_mask, sizes = batch.flat()
        """
        if self.branches:
            raise UsageError('A tree has no flat form. Pass batching="pack".')
        if self.objective == "seq2seq" or getattr(self.get("labels"), "ndim", 0) != 2:
            raise UsageError("Only a batch whose labels run beside its ids has a flat form.")
        self._refuse_weights("flat")
        x, labels = self["input_ids"].reshape(-1), self["labels"].reshape(-1)
        if self.objective != "next-token":
            return Flat(x, labels.clip(0), labels != IGNORE, list(self.sizes))
        roll = np.roll if isinstance(x, np.ndarray) else type(x).roll
        # A segment's first label is never set, so no target reaches across a boundary.
        return Flat(x, roll(x, -1), roll(labels, -1) != IGNORE, list(self.sizes))

    def _refuse_weights(self, method: str) -> None:
        if "weights" in self.loss_inputs and "weights" in self:
            raise UsageError(
                f"The batch has weights, which {method}() would lose. Call batch.loss, or take "
                'them first with batch.pop("weights").'
            )


def _map(function: Callable[[Any], Any], value: Any) -> Any:
    if isinstance(value, dict):
        return {key: _map(function, item) for key, item in value.items()}
    return function(value) if hasattr(value, "shape") else value
