"""The load-balancing loss of a mixture of experts, which its model adds to the cross-entropy."""

from __future__ import annotations

import warnings
from typing import Any

from tokenloom.core.arrays import Array, Ragged
from tokenloom.core.errors import TokenloomWarning
from tokenloom.training.models import beside_class, innermost

_COEFFICIENTS = "router_aux_loss_coef", "aux_loss_coef"


def router_loss(model: Any, output: Any, paths: Ragged, size: int, targets: Array) -> Any:
    """Each example's own, times its coefficient, and counted once for each of its `targets`.

    The model's figure is over all `size` positions at once, so it depends on how examples are
    batched, and counts any padding.
    """
    loss = output.aux_loss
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
        return loss * 0
    balance = beside_class(model, "load_balancing_loss_func")
    experts, chosen = _setting(holders, "num_experts"), _setting(holders, "num_experts_per_tok")
    routes = getattr(output, "router_logits", None)
    if not (balance and experts and chosen and routes and len(routes[0]) == size):
        return coefficient * loss * float(targets.sum())
    by_layer = [layer[paths.values].split(paths.lengths.tolist()) for layer in routes]
    own = zip(zip(*by_layer, strict=True), targets.tolist(), strict=False)
    return coefficient * sum(
        (count * balance(each, experts, chosen) for each, count in own if count), loss * 0
    )


def _setting(holders: tuple[Any, ...], *names: str) -> Any:
    found = (getattr(holder, name, None) for holder in holders for name in names)
    return next((value for value in found if value is not None), None)
