"""DPO: training a language model straight from pairs."""

from __future__ import annotations

import math
import warnings
from collections.abc import Sequence
from numbers import Real
from typing import Any

from tokenloom.core.errors import TokenloomWarning, UsageError, quote
from tokenloom.store.store import Store
from tokenloom.tasks.preference.objectives.references import Reference, reference_from
from tokenloom.tasks.preference.objectives.sides import Pairwise
from tokenloom.training.models import reads_last_token
from tokenloom.training.predicting import predict


class DPO(Pairwise):
    """A side's reward is `beta` times its log-probability's lead over the reference's.

    Args:
        reference: A frozen model. Or a run of `score` on the store, or its path, so that training
            needs no second model; for several stores, a list of those.
        beta: How strongly the model is held to the reference.

    Examples:
        >>> run = tokenloom.score("pairs.store", model, "reference.run")
        >>> for batch in tokenloom.Loader("pairs.store", 4096, objective=DPO(run, beta=0.1)):
        ...     batch.loss(model).backward()
    """

    name = "dpo"

    def __init__(self, reference: Any, beta: float = 0.1) -> None:
        if not isinstance(beta, Real) or not 0 < beta < math.inf:
            raise UsageError(f"beta must be a number above 0, not {quote(beta)}.")
        self.beta: float = float(beta)
        self._reference: Reference = reference_from(reference)

    def __repr__(self) -> str:
        return f"DPO(beta={self.beta})"

    def for_stores(self, stores: Sequence[Store]) -> DPO:
        super().for_stores(stores)
        for store in stores:
            if len(store) and any(store.column("margin").drop_null().to_numpy()):
                message = f"{store.name} has margins, which Reward uses and DPO does not."
                warnings.warn(message, TokenloomWarning, stacklevel=4)
        return DPO(self._reference.for_stores(stores), self.beta)

    def add_to(self, batch: Any, stores: Sequence[Store]) -> None:
        super().add_to(batch, stores)
        batch.criterion = DPO(self._reference.for_batch(batch), self.beta)

    def rewards(self, batch: Any, model: Any) -> tuple[Any, Any, Any]:
        if reads_last_token(model):
            raise UsageError("DPO trains a language model. Load it with AutoModelForCausalLM.")
        reference = self._reference.logprobs(batch, model)
        found = predict(batch, model, causal=True)
        own = -found.by_example()
        return self.beta * (own - reference.to(own)), found.output, found.layout
