"""A reward model, trained by the Bradley-Terry loss."""

from __future__ import annotations

from dataclasses import dataclass
from typing import Any

import numpy as np

from tokenloom.core.arrays import Array, Ragged
from tokenloom.core.errors import UsageError
from tokenloom.tasks.preference.objectives.sides import Pairwise, places_of_sides
from tokenloom.training.abilities import kernel_for
from tokenloom.training.attention import attend_again_in_backward
from tokenloom.training.head import intercepted
from tokenloom.training.layouts import Layout, as_padded, as_runs
from tokenloom.training.libraries import torch
from tokenloom.training.models import device_of, innermost, reads_last_token, text_config
from tokenloom.training.objectives.classes import with_own_padding
from tokenloom.training.paths import along, paths_of
from tokenloom.training.running import check_fits, warn_once


@dataclass(frozen=True)
class Reward(Pairwise):
    """A side's reward is the one logit that the model gives its whole conversation.

    The chosen side must lead by the record's `margin`, if it has one.

    Examples:
        >>> model = AutoModelForSequenceClassification.from_pretrained(name, num_labels=1)
        >>> for batch in tokenloom.Loader("pairs.store", 4096, objective=Reward()):
        ...     batch.loss(model).backward()
    """

    name = "reward"

    def margins(self, batch: Any) -> Any:
        return batch["margin"]

    def rewards(self, batch: Any, model: Any) -> tuple[Any, Any, Any]:
        check_fits(batch, model)
        paths, device = paths_of(batch), device_of(model)
        examples = along(paths, batch["input_ids"]) if len(paths) else Ragged.from_lists([[0]])
        if reads_last_token(model) and (kernel := kernel_for(model)):
            layout = as_runs(examples, model, kernel)
            logits, output = _at_last_tokens(model, layout, examples)
        else:
            layout = as_padded(examples, device)
            layout.inputs["input_ids"] = with_own_padding(layout.inputs, model)
            logits = (output := layout.call(model)).logits
        if output.logits.shape[1:] != (1,):
            raise UsageError(
                "A reward model gives one logit for each example. Load it with "
                "AutoModelForSequenceClassification and num_labels=1."
            )
        if not layout.runs and (batch.packed or batch.branches):
            warn_once(
                model,
                'cannot share a row, so each example is padded. Pass batching="bucket".',
            )
        is_whole = torch.as_tensor(_ends_its_side(batch), device=logits.device)
        return logits[: len(paths), 0].float() * is_whole, output, layout


def _at_last_tokens(model: Any, layout: Layout, examples: Ragged) -> tuple[Any, Any]:
    """As a decoder does by itself, this reads the last token that is not its padding id."""
    real = np.flatnonzero(examples.values != text_config(model).pad_token_id)
    lasts = np.append(0, real)[real.searchsorted(examples.offsets[1:])]
    at = layout.index(layout.paths.values[np.maximum(lasts, examples.starts)])
    layer, found = innermost(model).score, []
    forward = layer.forward

    def stand_in(states: Any) -> Any:
        found.append(logits := forward(states))
        return logits

    with intercepted(layer, stand_in):
        output = layout.call(model, use_cache=False)
    # DDP and FSDP prepare for the backward pass when it reaches what the model returned.
    logits = found[0][tuple(each.to(found[0].device) for each in at)] + output.logits.sum() * 0
    attend_again_in_backward(text_config(model), logits)
    return logits, output


def _ends_its_side(batch: Any) -> Array:
    """Where a template rewrites history, only a side's last example has all its conversation."""
    sides, numbers = (
        places_of_sides(batch),
        np.array([number for _, number in batch.examples], np.int64),
    )
    lasts = np.zeros(len(sides), np.int64)
    np.maximum.at(lasts, sides, numbers)
    ends: Array = lasts[sides] == numbers
    return ends
