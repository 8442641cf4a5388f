"""One class for each example."""

from __future__ import annotations

from collections.abc import Mapping
from dataclasses import dataclass
from typing import Any

from tokenloom.core.errors import UsageError
from tokenloom.training.loss import logprobs_by_row, share_of_step, summed_cross_entropy
from tokenloom.training.models import device_of, innermost, reads_last_token
from tokenloom.training.objectives.base import Objective
from tokenloom.training.running import run_model


@dataclass(frozen=True)
class SequenceClasses(Objective):
    """For an `AutoModelForSequenceClassification`, which gives logits for each example."""

    name = "sequence-classes"

    def loss(self, batch: Any, model: Any, label_smoothing: float) -> Any:
        output, batch = self._run(batch, model)
        total, count = summed_cross_entropy(output.logits, batch["labels"], label_smoothing)
        return share_of_step(total, count, batch, model, output)

    def logprobs(self, batch: Any, model: Any) -> Any:
        output, batch = self._run(batch, model)
        return logprobs_by_row(output.logits, batch["labels"])[: len(batch.examples)]

    def _run(self, batch: Any, model: Any) -> tuple[Any, Any]:
        batch = batch.to(device_of(model))
        batch["input_ids"] = with_own_padding(batch, model)
        output, batch = run_model(batch, model)
        if output.logits.ndim != 2:
            raise UsageError(
                "The model gives logits for each token, and the labels are for whole examples. "
                "Load it with AutoModelForSequenceClassification."
            )
        return output, batch


def with_own_padding(inputs: Mapping[str, Any], model: Any) -> Any:
    """The ids, padded with the id by which a decoder finds each row's last token."""
    ids = inputs["input_ids"]
    if not reads_last_token(model):
        return ids
    if (pad := innermost(model).config.get_text_config().pad_token_id) is not None:
        return ids.masked_fill(inputs["attention_mask"] == 0, pad)
    if len(ids) > 1:
        raise UsageError(
            "The model finds the end of a row by its padding, and its config names none. "
            "Set model.config.pad_token_id, or use a batch_size of 1."
        )
    return ids
