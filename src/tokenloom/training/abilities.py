"""Each fast way to run a model is tried once on that model, against the plain way.

Every rank makes the same trials in the same order, so they are safe under FSDP.
"""

from __future__ import annotations

import dataclasses
import os
import warnings
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from functools import partial
from typing import Any, TypeVar
from weakref import WeakKeyDictionary

import numpy as np

from tokenloom.core.arrays import Ragged
from tokenloom.training.attention import Kernel, kernels_for, own_attention
from tokenloom.training.head import Head, intercepted
from tokenloom.training.layouts import Layout, as_packed, as_padded, as_runs
from tokenloom.training.libraries import torch
from tokenloom.training.models import (
    device_of,
    embedding_rows,
    evaluating,
    innermost,
    logits_of,
    reads_last_token,
    text_config,
    unwrapped,
)
from tokenloom.training.trials import Boundaries, boundaries_for, trial_ids

T = TypeVar("T")

# A fork, a fork within its branch, an example within another, and a second root.
_EXAMPLES = Ragged.from_lists(
    [
        [*range(9)],
        [0, 1, 2, 3, *range(9, 15)],
        [0, 1, 2, 3, 9, 10, 15, 16, 17],
        [*range(6)],
        [*range(18, 25)],
    ],
    np.int64,
)
_WIDTH = 20
_known: WeakKeyDictionary[Any, dict[tuple[Any, ...], Any]] = WeakKeyDictionary()


def once(question: str, model: Any, answer: Callable[[], T]) -> T:
    """The answer holds while the model keeps its attention, device, precision and vocabulary."""
    config, weights = text_config(model), next(model.parameters())
    config = config or getattr(innermost(model), "config", None)
    attention = own_attention(config) if hasattr(config, "_attn_implementation") else None
    autocast = torch.is_autocast_enabled(weights.device.type)
    answers = _known.setdefault(model, {})
    key = question, attention, weights.device, weights.dtype, autocast, embedding_rows(model)
    if key not in answers:
        answers[key] = answer()
    found: T = answers[key]
    return found


def kernel_for(model: Any) -> Kernel | None:
    """The kernel with which it can attend by runs, if any."""

    def find() -> Kernel | None:
        config, device = text_config(model), device_of(model)
        # Chunked attention differs only past any length that a trial could afford.
        if config is None or getattr(config, "attention_chunk_size", None):
            return None
        examples = _examples_for(model)
        kernels = kernels_for(config, device) if innermost(model).is_backend_compatible() else []
        return next(
            (each for each in kernels if _agrees(model, as_runs(examples, model, each))), None
        )

    return None if _needs_own_rows(model) else once("kernel", model, find)


def boundaries_of(model: Any) -> Boundaries | None:
    """How to pack for its own attention, if that keeps examples apart and at their positions."""

    def find() -> Boundaries | None:
        if (way := boundaries_for(model)) is None or text_config(model) is None:
            return way
        layout = as_packed(_examples_for(model), _WIDTH, way == "varlen", device_of(model))
        return way if _agrees(model, layout) else None

    return None if _needs_own_rows(model) else once("boundaries", model, find)


def _needs_own_rows(model: Any) -> bool:
    """Whether it goes by a token's place in its row, in a way that no short trial would show."""
    config, adapters = text_config(model), getattr(innermost(model), "peft_config", {})
    return (
        os.environ.get("TOKENLOOM_LAYOUT") == "padded"
        or any(
            getattr(config, name, None) for name in ("attn_temperature_tuning", "keep_window_size")
        )
        or any(getattr(each, "alora_invocation_tokens", None) for each in adapters.values())
    )


def head_of(model: Any) -> Head | None:
    """What it does to its logits, if that is something that `Head` can do in its place."""

    def find() -> Head | None:
        inner = innermost(model)
        layer = inner.get_output_embeddings() if text_config(model) else None
        if layer is None or (getattr(inner, "tp_size", None) or 1) > 1:
            return None
        with _passing_over_failure(model):
            return _measured(unwrapped(model), layer)
        return None

    return once("head", model, find)


def _measured(model: Any, layer: Any) -> Head | None:
    """Have the layer give tiny, huge and ordinary numbers, and see what comes out."""
    layout = as_padded(_examples_for(model), device_of(model))
    plain = _logits(model, layout)
    width, small, huge = plain.shape[-1], 2.0**-12, 2.0**30
    given = torch.linspace(-80, 80, width, device=plain.device).repeat(1, 3, 1)
    given[0, 0], given[0, 1] = small, huge
    with intercepted(layer, lambda _: given.clone()):
        result = logits_of(layout.call(model), 3)
    scale, top = result[0, 0, 0].item() / small, result[0, 1, 0].item()
    head = Head(
        width, 1.0 if abs(scale - 1) < 1e-6 else scale, top if top < scale * huge / 2 else None
    )
    if result.shape != given.shape or not torch.allclose(
        head.finish(given), result.float(), 1e-5, 1e-5
    ):
        return None
    labels = torch.arange(len(plain), device=plain.device) % width
    at, call = layout.index(layout.paths.values), partial(layout.call, model)
    losses = head.run(layer, call, at, labels, 0.0, False)[0]
    expected = torch.nn.functional.cross_entropy(plain, labels, reduction="none")
    return head if (losses - expected).abs().mean() <= _noise(model) * expected.mean() else None


def _agrees(model: Any, layout: Layout) -> bool:
    """Whether it gives the plain logits, and a change to one example moves no other's."""
    with _passing_over_failure(model):
        model = unwrapped(model)
        examples = _examples_for(model)
        # A classifier that names no padding id takes one row at a time.
        batches = np.arange(len(examples)).reshape(
            -1, 1 if reads_last_token(model) else len(examples)
        )
        plain = torch.cat(
            [
                _logits(model, as_padded(examples.take(rows), device_of(model)), use_cache=False)
                for rows in batches
            ]
        )
        found = _logits(model, layout, use_cache=False)
        spread = (plain - plain.mean(-1, keepdim=True)).abs().mean()
        if not (found - plain).abs().mean() <= _noise(model) * spread:
            return False
        # In half precision, that alone could take a small leak for rounding.
        ids, paths = layout.inputs["input_ids"].clone(), layout.paths
        own = np.setdiff1d(paths[0], paths.values[paths.offsets[1] :])
        ids.view(-1)[own] += 1
        changed = dataclasses.replace(layout, inputs=layout.inputs | {"input_ids": ids})
        others = slice(paths.offsets[1], None)
        moved = (_logits(model, changed, use_cache=False) - found)[others]
        return bool(moved.abs().max() <= min(_noise(model), 1e-3) * found.abs().max())
    return False


@contextmanager
def _passing_over_failure(model: Any) -> Iterator[None]:
    """Whatever goes wrong within, other than a lack of memory, means that it cannot."""
    try:
        with evaluating(model), warnings.catch_warnings(action="ignore"):
            yield
    except (torch.OutOfMemoryError, MemoryError):
        raise
    except Exception:
        return


def _logits(model: Any, layout: Layout, **keywords: Any) -> Any:
    """At every token. A classifier has none, so what its head is given stands in for them."""
    if reads_last_token(model):
        output = _given_to(innermost(model).score, partial(layout.call, model, **keywords))
    else:
        output = layout.call(model, **keywords)
    logits = logits_of(output, layout.inputs["input_ids"].shape[1])
    return logits[layout.index(layout.paths.values)].float()


def _given_to(layer: Any, call: Callable[[], Any]) -> Any:
    given = []
    with layer.register_forward_pre_hook(lambda _, arguments: given.append(arguments[0])):
        call()
    return given[0]


def _examples_for(model: Any) -> Ragged:
    size = (embedding_rows(model) or 32) - 1
    return Ragged(trial_ids(_EXAMPLES.values, size), _EXAMPLES.offsets)


def _noise(model: Any) -> float:
    """How far rounding alone may move a logit, as a share of their spread."""
    weights = next(model.parameters())
    # An accelerator may compute in half precision where nothing outside the model shows it.
    is_exact = weights.device.type == "cpu" and weights.dtype.itemsize >= 4
    return 1e-4 if is_exact and not torch.is_autocast_enabled("cpu") else 0.05
