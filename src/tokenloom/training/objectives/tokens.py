"""The objectives whose labels are in the store, one for each token that has one."""

from __future__ import annotations

from dataclasses import dataclass
from typing import Any

import numpy as np

from tokenloom.core.arrays import Array
from tokenloom.core.overflow import Pieces, fit
from tokenloom.store.store import Store
from tokenloom.training.loss import logprobs_by_row, share_of_step, summed_cross_entropy
from tokenloom.training.objectives.base import Objective
from tokenloom.training.predicting import predict
from tokenloom.training.running import run_model


class BesideTokens(Objective):
    """The labels run beside the ids."""

    shifts = False
    """Whether a label is predicted at the token before its own."""

    def loss(self, batch: Any, model: Any, label_smoothing: float) -> Any:
        weights = batch.get("weights") if "weights" in batch.loss_inputs else None
        found = predict(
            batch, model, causal=self.shifts, smoothing=label_smoothing, summed=weights is None
        )
        losses = found.losses if weights is None else found.losses * found.at_labels(weights)
        total, count = losses.sum(), int(found.counts.sum())
        return share_of_step(total, count, batch, model, found.output, found.layout)

    def logprobs(self, batch: Any, model: Any) -> Any:
        return -predict(batch, model, causal=self.shifts).by_example()

    def token_logprobs(self, batch: Any, model: Any) -> Any:
        return -predict(batch, model, causal=self.shifts).like(batch["input_ids"])


@dataclass(frozen=True)
class NextToken(BesideTokens):
    """Each label is predicted at the token before it: SFT and pretraining."""

    name = "next-token"
    packs = shifts = True


@dataclass(frozen=True)
class TokenClasses(BesideTokens):
    """Each label is predicted at its own token."""

    name = "same-token"


@dataclass(frozen=True)
class Seq2Seq(Objective):
    """The ids go to an encoder, and a decoder predicts the labels."""

    name = "seq2seq"

    def fit(self, store: Store, limit: int) -> Pieces:
        lengths, targets = store.lengths, store.targets
        kept = fit("whole", np.maximum(lengths, targets), targets, limit, store.replies)
        rows = slice(None) if kept.examples is None else kept.examples
        return Pieces(lengths[rows], kept.targets, kept.examples, kept.starts)

    def sizes(self, pieces: Pieces) -> Array:
        return np.maximum(pieces.lengths, pieces.targets)

    def loss(self, batch: Any, model: Any, label_smoothing: float) -> Any:
        # The model makes its decoder's inputs from the labels.
        output, batch = run_model(batch, model, with_labels=True)
        total, count = summed_cross_entropy(output.logits, batch["labels"], label_smoothing)
        if count and getattr(output, "encoder_aux_loss", None) is not None:
            # Its routers' terms are whatever its own loss has beyond the cross-entropy.
            total = (
                total
                + count * output.loss
                - summed_cross_entropy(output.logits, batch["labels"])[0]
            )
        return share_of_step(total, count, batch, model, output)

    def logprobs(self, batch: Any, model: Any) -> Any:
        output, batch = run_model(batch, model, with_labels=True)
        return logprobs_by_row(output.logits, batch["labels"])[: len(batch.examples)]
