"""The load-balancing loss of a mixture of experts, which its model adds to the cross-entropy."""

from __future__ import annotations

import sys
import warnings
from typing import Any

from tokenloom.core.errors import TokenloomWarning
from tokenloom.training.models import innermost

_COEFFICIENTS = "router_aux_loss_coef", "aux_loss_coef"


def router_loss(model: Any, output: Any, batch: Any) -> Any:
    """The loss times its coefficient, without the padding. None if there is none.

    A packed batch has no attention mask, so the model's own figure would count the padding.
    """
    if not hasattr(loss := getattr(output, "aux_loss", None), "shape"):
        return None
    model = innermost(model)
    config = getattr(model, "config", None)
    holders = model, config, getattr(config, "text_config", None)
    coefficient = _setting(holders, *_COEFFICIENTS)
    if coefficient is None:
        message = (
            f"{type(model).__name__} gives an aux_loss, which is left out, since nothing says how "
            f"much it weighs. Set {_COEFFICIENTS[0]} on the model or its config."
        )
        warnings.warn(message, TokenloomWarning, stacklevel=4)
        return None
    balance = getattr(sys.modules[type(model).__module__], "load_balancing_loss_func", None)
    experts, chosen = _setting(holders, "num_experts"), _setting(holders, "num_experts_per_tok")
    routes = getattr(output, "router_logits", None)
    if balance and experts and chosen and routes and len(routes[0]) == batch["input_ids"].numel():
        loss = balance(routes, experts, chosen, _real_tokens(batch))
    return coefficient * loss


def _setting(holders: tuple[Any, ...], *names: str) -> Any:
    found = (getattr(holder, name, None) for holder in holders for name in names)
    return next((value for value in found if value is not None), None)


def _real_tokens(batch: Any) -> Any:
    """Where the examples' tokens are. A batch of padding alone has one, to keep means finite."""
    if batch.packed:
        real = batch["input_ids"].new_zeros(batch["input_ids"].shape)
        for row, start, length in batch.places:
            real[row, start : start + length] = 1
    else:
        real = batch["attention_mask"].clone()
    real[0, 0] = 1
    return real
