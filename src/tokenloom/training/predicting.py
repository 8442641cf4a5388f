"""The loss of each label of a batch whose labels run beside its ids."""

from __future__ import annotations

import math
from dataclasses import dataclass
from functools import partial
from typing import Any

import numpy as np

from tokenloom.core.arrays import Array, Ragged
from tokenloom.core.examples import IGNORE
from tokenloom.training.abilities import head_of
from tokenloom.training.attention import attend_again_in_backward
from tokenloom.training.layouts import Layout
from tokenloom.training.libraries import torch
from tokenloom.training.loss import check_labels
from tokenloom.training.models import innermost, logits_of, text_config
from tokenloom.training.paths import labels_along, paths_of
from tokenloom.training.running import as_given, causal_layout, check_fits


@dataclass(frozen=True)
class Predicted:
    """`losses` are in the order of the examples, or are one sum. `counts` has each one's labels.

    `places` are the labels' in the batch's arrays, with their rows taken end to end.
    """

    losses: Any
    counts: Array
    places: Array
    output: Any
    layout: Layout

    def by_example(self) -> Any:
        """The sum of each example's losses."""
        owners = np.repeat(np.arange(len(self.counts)), self.counts)
        # With no label at all there is still a loss of 0, which ties the result to the model.
        zeros = self.losses.new_zeros(len(self.counts)) + self.losses.sum() * 0
        return zeros.index_add(
            0, torch.as_tensor(owners, device=zeros.device), self.losses[: len(owners)]
        )

    def at_labels(self, values: Any) -> Any:
        """From an array that is laid out like the ids, a value for each loss."""
        flat = torch.as_tensor(values, device=self.losses.device).reshape(-1)
        return flat[self.places] if len(self.places) else flat[:1]

    def like(self, ids: Any) -> Any:
        """The losses laid out like the ids, with 0 where there is no label."""
        places, firsts = np.unique(self.places, return_index=True)
        zeros = self.losses.new_zeros(math.prod(ids.shape)) + self.losses.sum() * 0
        index = torch.as_tensor(places, device=zeros.device)
        return zeros.index_add(0, index, self.losses[firsts]).view(*ids.shape)


def predict(
    batch: Any, model: Any, *, causal: bool, smoothing: float = 0.0, summed: bool = False
) -> Predicted:
    """A `causal` model predicts a label at the token before it, and any other at its own."""
    check_fits(batch, model)
    labels = labels_along(paths := paths_of(batch), batch)
    if causal:
        labels.values[labels.starts[labels.lengths > 0]] = IGNORE
    layout = causal_layout(batch, model) if causal else as_given(batch, model)
    where = np.flatnonzero(labels.values != IGNORE)
    places, wanted = (
        layout.paths.values[where - 1 if causal else where],
        labels.values[where].astype(np.int64),
    )
    if not len(where):  # Every rank must use every weight.
        places = wanted = np.zeros(1, np.int64)
    at, targets = layout.index(places), torch.as_tensor(wanted)
    call = partial(layout.call, model, **({"use_cache": False} if causal else {}))
    if head := head_of(model):
        check_labels(int(wanted.max()), head.width)
        layer = innermost(model).get_output_embeddings()
        losses, output = head.run(layer, call, at, targets, smoothing, summed)
    else:
        logits = logits_of(output := call(), layout.inputs["input_ids"].shape[1])
        check_labels(int(wanted.max()), logits.shape[-1])
        logits = logits[tuple(each.to(logits.device) for each in at)].float()
        losses = torch.nn.functional.cross_entropy(
            logits, targets.to(logits.device), reduction="none", label_smoothing=smoothing
        )
    if layout.runs:
        attend_again_in_backward(text_config(model), losses)
    counts = Ragged(labels.values != IGNORE, labels.offsets).sums()
    return Predicted(losses * bool(len(where)), counts, paths.values[where], output, layout)
