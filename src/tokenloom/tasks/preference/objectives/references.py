"""Where DPO gets its reference's log-probabilities: from a model, or from a run of one."""

from __future__ import annotations

import os
import uuid
from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any
from weakref import WeakValueDictionary

import numpy as np

from tokenloom.core.arrays import Array
from tokenloom.core.errors import UsageError, quote
from tokenloom.scoring.run import Run
from tokenloom.store.store import Store
from tokenloom.training.libraries import torch
from tokenloom.training.models import device_of, evaluating, reads_last_token
from tokenloom.training.predicting import predict
from tokenloom.training.running import warn_once

_KINDS = "reference takes a loaded model, or a run of score on the store"
_models: WeakValueDictionary[str, Any] = WeakValueDictionary()


def reference_from(given: Any) -> Reference:
    if isinstance(given, Reference):
        return given
    if hasattr(given, "parameters"):
        if reads_last_token(given):
            raise UsageError("The reference is a classifier. Load it with AutoModelForCausalLM.")
        _models[key := uuid.uuid4().hex] = given
        return LiveReference(key)
    runs = given if isinstance(given, list | tuple) else [given]
    if not runs or not all(isinstance(each, Run | str | os.PathLike) for each in runs):
        raise UsageError(f"{_KINDS}, not {quote(given)}.")
    for each in runs:
        if not isinstance(each, Run) and not os.path.exists(os.path.expanduser(each)):
            raise UsageError(f"{_KINDS}, and nothing is at {each}.")
    return StoredReference([each if isinstance(each, Run) else Run(each) for each in runs])


class LiveReference:
    """The model stays in its process: a batch from a DataLoader's worker brings only its key."""

    def __init__(self, key: str) -> None:
        self._key, self._model = key, _models.get(key)

    def __reduce__(self) -> tuple[Any, ...]:
        return LiveReference, (self._key,)

    def for_stores(self, stores: Sequence[Store]) -> LiveReference:
        return self

    def for_batch(self, batch: Any) -> LiveReference:
        return self

    def logprobs(self, batch: Any, model: Any) -> Any:
        if (reference := self._model) is None:
            raise UsageError(
                "The reference model is in another process. Make the loader in this one."
            )
        learning = {id(each) for each in model.parameters() if each.requires_grad}
        if any(id(each) in learning for each in reference.parameters()):
            raise UsageError(
                "The reference shares trained weights with the model, and would move with it. Pass "
                "a copy, or a run: tokenloom.score(store, model, out), before training."
            )
        if device_of(reference).type == "cpu" != device_of(model).type:
            warn_once(reference, "is the reference, and is on the CPU, which will set the pace.")
        with evaluating(reference):
            return -predict(batch, reference, causal=True).by_example()


@dataclass(frozen=True)
class StoredReference:
    """The reference's log-probabilities, read from runs.

    `by_store` has those of each store's examples. A batch's own copy has only its `values`.
    """

    runs: Sequence[Run] = ()
    by_store: Sequence[Array] = ()
    values: Array | None = None

    def for_stores(self, stores: Sequence[Store]) -> StoredReference:
        return StoredReference(self.runs, [self._of_store(store) for store in stores])

    def for_batch(self, batch: Any) -> StoredReference:
        return StoredReference(
            values=np.array([self.by_store[store][n] for store, n in batch.examples])
        )

    def logprobs(self, batch: Any, model: Any) -> Any:
        if batch.step_targets is None:
            raise UsageError(
                "A run knows nothing of what a transform changes. Pass a model as the reference."
            )
        return torch.as_tensor(self.values)

    def _of_store(self, store: Store) -> Array:
        for run in self.runs:
            if (
                numbers := store.numbers_in(run.manifest.store_fingerprint, run.manifest.store)
            ) is not None:
                values: Array = run.examples(["logprob"])["logprob"].to_numpy()[numbers]
                return values
        run = self.runs[0]
        raise UsageError(
            f"The reference {run.path} is a run of another store than {store.name}, or of an "
            "earlier build or a part of it. Make one:\n"
            f"tokenloom score {store.path} --model {run.manifest.model} --out RUN"
        )


Reference = LiveReference | StoredReference
