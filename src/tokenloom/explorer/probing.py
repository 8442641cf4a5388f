"""Asking the model about one input: its predictions, and its neurons' activations."""

from __future__ import annotations

import tempfile
import warnings
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager
from pathlib import Path
from typing import Any

import numpy as np

from tokenloom.building.build import build
from tokenloom.core.arrays import Array
from tokenloom.core.errors import UsageError
from tokenloom.core.extras import require
from tokenloom.explorer.subject import Subject
from tokenloom.explorer.task_views import views_of
from tokenloom.scoring.model import Model
from tokenloom.scoring.score import score
from tokenloom.scoring.scorer import scorer_of
from tokenloom.training.models import evaluating


def load_model(subject: Subject) -> Model:
    require("transformers", "torch", "Running the model")
    try:
        kind = scorer_of(subject.task).model_kind(subject.store)
        return Model(
            subject.model or subject.run.manifest.model, kind, subject.store, None, None, None
        )
    except UsageError as error:
        if subject.found_store is None:
            raise
        raise UsageError(f"{error}\nName the model: tokenloom explore RUN --model M") from None


@contextmanager
def probed(subject: Subject, model: Model, record: dict[str, Any]) -> Iterator[Subject]:
    """A run of one record, made as the subject's was."""
    stated = subject.store.manifest.options
    options: Any = {name: stated.get(name) for name in views_of(subject.task).probe_options}
    settings = subject.run.manifest.options
    with tempfile.TemporaryDirectory() as folder:
        store = build(
            [record], tokenizer=subject.store.tokenizer, out=Path(folder, "store"), **options
        )
        yield Subject("probe", store, score(store, model.module, Path(folder, "run"), **settings))


def activations(model: Model, ids: Array) -> Array:
    """For each token, what every feed-forward neuron of every layer gives to its output."""
    width, caught = model.module.config.hidden_size, []
    with ExitStack() as hooks, evaluating(model.module):
        for module in model.module.base_model.modules():
            weight = getattr(module, "weight", None)
            # GPT-2's layers keep their weights the other way round.
            shape = tuple(getattr(weight, "shape", ()))[:: -1 if hasattr(module, "nf") else 1]
            narrows = len(shape) == 2 and shape[1] > shape[0] == width
            if narrows and not hasattr(module, "num_embeddings"):
                hook = module.register_forward_pre_hook(lambda _, given: caught.append(given[0]))
                hooks.enter_context(hook)
        model.module.base_model(input_ids=model.tensor(ids)[None])
    layers = [each[0].float().cpu().numpy() for each in caught if each.shape[:2] == (1, len(ids))]
    if not layers:
        raise UsageError(f"{model.name} has no feed-forward layer that sees every token.")
    return np.concatenate(layers, axis=1)


def factors(fired: Array, count: int) -> Array:
    """By NMF of the positive activations: a row for each factor, in the order of their peaks."""
    count = min(count, len(fired))
    nmf = require("sklearn.decomposition", "explore", "NMF").NMF(
        count, random_state=0, max_iter=300
    )
    with warnings.catch_warnings(action="ignore"):  # A rough fit will do for a picture.
        weights = nmf.fit_transform(fired.clip(0)).T
    weights /= weights.max(axis=1, keepdims=True).clip(1e-12)
    return np.asarray(weights[np.argsort(weights.argmax(axis=1), kind="stable")])
