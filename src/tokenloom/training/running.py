"""Calling a model on a batch, in the fastest layout that it can take."""

from __future__ import annotations

import warnings
from typing import Any

import numpy as np

from tokenloom.core.arrays import Ragged, ranges
from tokenloom.core.errors import TokenloomWarning, UsageError
from tokenloom.training import models
from tokenloom.training.abilities import boundaries_of, kernel_for, once
from tokenloom.training.layouts import Layout, as_packed, as_padded, as_runs
from tokenloom.training.paths import along, paths_of
from tokenloom.training.varlen import VARLEN_KEYS

_OWN_KEYS = "input_ids", "attention_mask", "position_ids"
_NEVER_PASSED = "labels", "use_cache", *VARLEN_KEYS


def run_model(
    batch: Any, model: Any, *, with_labels: bool = False, **keywords: Any
) -> tuple[Any, Any]:
    """Run a model on a padded batch, with the inputs that it takes.

    Args:
        batch: A padded or a bucketed one.
        model: Any model.
        with_labels: Whether to pass `labels` too.
        **keywords: More for the model.

    Returns:
        The model's output, and the batch on the model's device.
    """
    if batch.packed or batch.branches:
        raise UsageError("run_model takes a padded batch. For any other, call batch.logprobs.")
    check_fits(batch, model)
    batch = batch.to(models.device_of(model))
    keywords |= {"labels": batch["labels"]} if with_labels else {}
    return as_given(batch, model).call(model, **keywords), batch


def as_given(batch: Any, model: Any, *, varlen: bool = False) -> Layout:
    batch = batch.to(models.device_of(model))
    inputs = {
        name: batch[name] for name in (*_OWN_KEYS, *_other_inputs(batch, model)) if name in batch
    }
    if "attention_mask" in inputs:
        # A row of padding that attends to nothing gives NaN in some attention kernels.
        inputs["attention_mask"] = inputs["attention_mask"].clone()
        inputs["attention_mask"][:, 0] = 1
    return Layout(inputs | (batch.varlen if varlen else {}), paths_of(batch))


def causal_layout(batch: Any, model: Any) -> Layout:
    """By runs; or else packed, under the model's own attention; or else padded."""
    paths, device = paths_of(batch), models.device_of(model)
    examples = along(paths, batch["input_ids"]) if len(paths) else Ragged.from_lists([[0]])
    if getattr(models.text_config(model), "z_loss_coefficient", 0):
        warn_once(model, "adds a z-loss to its own loss, which batch.loss leaves out.")
    others = _other_inputs(batch, model)
    if others and batch.branches:
        raise UsageError(f'A tree has no place for the input {others[0]}. Pass batching="pack".')
    if not others and _is_untouched(batch, paths) and (kernel := kernel_for(model)):
        return as_runs(examples, model, kernel, share=bool(batch.branches))
    if not (batch.packed or batch.branches):
        return as_given(batch, model)
    if (boundaries := boundaries_of(model)) and batch.packed:
        return as_given(batch, model, varlen=boundaries == "varlen")
    if boundaries:
        warn_once(
            model, 'cannot share tokens, so each tree is run as packed rows. Pass batching="pack".'
        )
        width = max(batch["input_ids"].shape[1], int(examples.lengths.max()))
        return as_packed(examples, width, boundaries == "varlen", device)
    if batch.required_inputs:
        raise UsageError(
            f'This model cannot take a packed batch with {others[0]}. Pass batching="pad".'
        )
    if others:
        warn_once(
            model, f'does not get {others[0]}, as its rows are laid out anew. Pass batching="pad".'
        )
    advice = 'batching="bucket" would waste less.'
    warn_once(
        model,
        f"cannot keep packed examples apart, so each is run as a padded row instead. {advice}",
    )
    return as_padded(examples, device)


def _other_inputs(batch: Any, model: Any) -> list[str]:
    """Those beyond the ids that the model is to get. They may depend on the batch's own rows."""
    added = (name for name in batch if name not in (*_OWN_KEYS, *_NEVER_PASSED, *batch.loss_inputs))
    return [name for name in added if name in batch.required_inputs or models.takes(model, name)]


def _is_untouched(batch: Any, paths: Ragged) -> bool:
    """Whether its positions and mask are as a loader makes them, so that its ids say it all."""
    if "position_ids" in batch:
        positions = along(paths, batch["position_ids"]).values
    else:
        positions = paths.values % batch["input_ids"].shape[1]
    return bool(paths.lengths.all() and np.array_equal(positions, ranges(0, paths.lengths)))


def warn_once(model: Any, what: str) -> None:
    message = f"{type(models.unwrapped(model)).__name__} {what}"
    once(f"warned: {what}", model, lambda: warnings.warn(message, TokenloomWarning, stacklevel=8))


def check_fits(batch: Any, model: Any) -> None:
    """On a GPU, an index past the end of a table would end the process without a message."""
    rows = None if batch.required_inputs else models.embedding_rows(model)
    if rows and (largest := int(batch["input_ids"].max())) >= rows:
        raise UsageError(
            f"The batch has the id {largest:,}, and the model has {rows:,} embeddings. Build the "
            "store with the model's tokenizer, or if tokens were added to that, call "
            "model.resize_token_embeddings(len(store.tokenizer.pieces))."
        )
    has_positions = "position_ids" in batch
    longest = int(batch["position_ids"].max()) + 1 if has_positions else batch["input_ids"].shape[1]
    if longest > (positions := models.learnt_positions(model) or longest):
        raise UsageError(
            f"The batch needs {longest:,} positions, and the model has {positions:,}. "
            f"Pass seq_len={positions} to the loader."
        )
