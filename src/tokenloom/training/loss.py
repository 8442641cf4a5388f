"""A batch's share of the mean loss of its optimiser step."""

from __future__ import annotations

from typing import Any

from tokenloom.core.errors import UsageError
from tokenloom.core.examples import IGNORE
from tokenloom.core.extras import require
from tokenloom.training.routers import router_loss


def summed_cross_entropy(logits: Any, labels: Any, label_smoothing: float = 0.0) -> tuple[Any, int]:
    """The sum over the labels that are set, in float32, and their count."""
    torch = require("torch", "torch", "Batch.loss")
    labels = labels.to(logits.device)
    labelled = labels != IGNORE
    logits, labels = logits[labelled].float(), labels[labelled]
    if len(labels) and (largest := int(labels.max())) >= logits.shape[-1]:
        raise UsageError(
            f"The batch has the label {largest:,}, and the model gives {logits.shape[-1]:,} "
            "logits. For classes, load it with num_labels=len(store.label_names)."
        )
    total = torch.nn.functional.cross_entropy(
        logits, labels, reduction="sum", label_smoothing=label_smoothing
    )
    return total, len(labels)


def share_of_step(total: Any, count: int, batch: Any, model: Any, output: Any) -> Any:
    """From the summed loss of a batch's `count` targets, the loss to call `backward` on."""
    # A term for the whole batch counts once for each target, so a step's terms are averaged.
    if (routing := router_loss(model, output, batch)) is not None:
        total = total + count * routing.to(total.device)
    if batch.step_targets is None:
        return total / max(count, 1) / batch.accumulate
    return total * (batch.world_size / max(batch.step_targets, 1))
