"""A batch's share of the mean loss of its optimiser step."""

from __future__ import annotations

import math
from typing import Any

from tokenloom.core.arrays import Array
from tokenloom.core.errors import UsageError
from tokenloom.core.examples import IGNORE
from tokenloom.training.libraries import torch
from tokenloom.training.paths import paths_of, targets_of
from tokenloom.training.routers import router_loss


def summed_cross_entropy(logits: Any, labels: Any, label_smoothing: float = 0.0) -> tuple[Any, int]:
    """The sum over the labels that are set, in float32, and their count."""
    labels = labels.to(logits.device)
    labelled = labels != IGNORE
    logits, labels = logits[labelled].float(), labels[labelled]
    check_labels(int(labels.max()) if len(labels) else 0, logits.shape[-1])
    total = torch.nn.functional.cross_entropy(
        logits, labels, reduction="sum", label_smoothing=label_smoothing
    )
    return total, len(labels)


def logprobs_by_row(logits: Any, labels: Any) -> Any:
    """The summed log-probability of each row's labels."""
    cross_entropy = torch.nn.functional.cross_entropy
    labels = labels.to(logits.device)
    check_labels(int(labels.max()), logits.shape[-1])
    losses = cross_entropy(logits.flatten(0, -2).float(), labels.flatten(), reduction="none")
    return -losses.view(len(labels), -1).sum(1)


def check_labels(largest: int, width: int) -> None:
    if largest >= width:
        raise UsageError(
            f"The batch has the label {largest:,}, and the model gives {width:,} "
            "logits. For classes, load it with num_labels=len(store.label_names)."
        )


def share_of_step(
    total: Any,
    count: int,
    batch: Any,
    model: Any,
    output: Any,
    layout: Any = None,
    shares: Array | None = None,
) -> Any:
    """Scale a batch's summed loss for ranks and accumulation, and add any router's loss.

    Args:
        total: The summed loss of the batch's targets.
        count: How many those are.
        batch: The batch.
        model: The model that ran.
        output: What it returned.
        layout: That in which it ran, if it was not the batch's own.
        shares: The examples' shares of the targets, if not their counts of labels.

    Returns:
        The loss to call `backward` on.
    """
    if hasattr(getattr(output, "aux_loss", None), "shape"):
        paths = layout.paths if layout else paths_of(batch)
        size = math.prod((layout.inputs if layout else batch)["input_ids"].shape)
        shares = targets_of(batch) if shares is None else shares
        total = total + router_loss(model, output, paths, size, shares).to(total.device)
    if batch.step_targets is None:
        return total / max(count, 1) / batch.accumulate
    return total * (batch.world_size / max(batch.step_targets, 1))
