"""Running a model on a batch, and finding out whether it keeps packed examples apart."""

from __future__ import annotations

import inspect
import warnings
from collections.abc import Iterator
from contextlib import contextmanager
from typing import Any
from weakref import WeakKeyDictionary

from tokenloom.errors import TokenloomWarning, UsageError
from tokenloom.examples import IGNORE
from tokenloom.extras import require
from tokenloom.loader.batch import Batch

_MODEL_INPUTS = "input_ids", "attention_mask", "position_ids"
_CONDITIONS = "fragment_ids", "fragment_mask", "context", "context_mask"
_SEGMENT = 6
_verdicts: WeakKeyDictionary[Any, bool] = WeakKeyDictionary()


def check_packing(model: Any) -> bool:
    """Whether packing is safe for a model: changing one segment must not move its neighbour.

    Recurrent, convolutional and linear-attention layers and ALiBi carry state across a boundary.
    The model's weights, mode and random state are left as they were.
    """
    torch = require("torch", "torch", "check_packing")
    model = _unwrapped(model)
    device = _device_of(model)
    positions = torch.arange(_SEGMENT, device=device).repeat(2)[None]
    tokens = (
        torch.arange(3 * _SEGMENT, device=device).view(3, -1) % (_vocabulary_size(model) - 1) + 1
    )
    rows = [torch.cat([first, tokens[2]])[None] for first in (tokens[0], tokens[1].flip(0))]
    try:
        with evaluating(model):
            one, other = (
                _logits(model(input_ids=row, position_ids=positions, use_cache=False))[0, _SEGMENT:]
                for row in rows
            )
    except (TypeError, ValueError):  # It takes no positions, so it cannot know of a boundary.
        return False
    # Experts that route tokens in groups round a little differently with other company.
    noise = min(8 * torch.finfo(one.dtype).eps, 1e-3) * one.abs().max()
    return bool((one - other).abs().max() <= noise)


@contextmanager
def evaluating(model: Any) -> Iterator[None]:
    """No dropout and no gradients. Afterwards each module is in the mode that it was in."""
    modes = {module: module.training for module in model.modules()}
    model.eval()
    try:
        with require("torch", "torch", "Running a model").no_grad():
            yield
    finally:
        for module, training in modes.items():
            module.training = training


def batch_loss(batch: Batch, model: Any) -> Any:
    torch = require("torch", "torch", "Batch.loss")
    batch = batch.to(_device_of(model))
    if "labels" not in batch:
        raise UsageError("A batch of prompts has no labels, and so no loss.")
    if batch.packed and not _packs_safely(model):
        if "audio" in batch:
            raise UsageError('This model cannot take packed speech. Pass batching="pad".')
        batch = _unpacked(batch, torch)
    inputs = {name: batch[name] for name in _MODEL_INPUTS if name in batch}
    inputs |= {name: value for name, value in batch.items() if name.startswith("audio")}
    inputs |= {name: batch[name] for name in _CONDITIONS if name in batch and _takes(model, name)}
    if "attention_mask" in inputs:
        # A filler row that attends to nothing gives NaN in some attention kernels.
        inputs["attention_mask"] = inputs["attention_mask"].clone()
        inputs["attention_mask"][:, 0] = 1
    if batch.objective == "next-token":
        logits, labels = _logits(model(**inputs, use_cache=False))[:, :-1], batch["labels"][:, 1:]
    elif batch.objective == "seq2seq":  # The model makes its decoder's inputs from the labels.
        logits, labels = model(**inputs, labels=batch["labels"]).logits, batch["labels"]
    else:
        logits, labels = _logits(model(**inputs)), batch["labels"]
    labels = labels.to(logits.device)
    labelled = labels != IGNORE
    total = torch.nn.functional.cross_entropy(
        logits[labelled].float(), labels[labelled], reduction="sum"
    )
    if batch.step_targets is None:
        return total / labelled.sum().clamp(min=1) / batch.accumulate
    return total * (batch.world_size / max(batch.step_targets, 1))


def _takes(model: Any, keyword: str) -> bool:
    """A model of transformers accepts any keyword, and passes it on to code that may not."""
    model = _unwrapped(model)
    parameters = inspect.signature(model.forward).parameters
    open_ended = any(each.kind is each.VAR_KEYWORD for each in parameters.values())
    return keyword in parameters or (open_ended and not hasattr(model, "save_pretrained"))


def _packs_safely(model: Any) -> bool:
    if model not in _verdicts:
        _verdicts[model] = check_packing(model)
        if not _verdicts[model]:
            warnings.warn(
                f"{type(_unwrapped(model)).__name__} lets packed examples see each other, so each "
                'is run as a padded row instead. batching="bucket" would waste less.',
                TokenloomWarning,
                stacklevel=4,
            )
    return _verdicts[model]


def _unpacked(batch: Batch, torch: Any) -> Batch:
    """Each segment that has labels as a padded row."""
    ids, labels = (
        batch[name].reshape(-1).split(list(batch.sizes)) for name in ("input_ids", "labels")
    )
    kept = [number for number, segment in enumerate(labels) if (segment != IGNORE).any()] or [0]
    pad = torch.nn.utils.rnn.pad_sequence
    padded = batch.map(lambda tensor: tensor)
    del padded["position_ids"]
    padded["input_ids"] = pad([ids[number] for number in kept], batch_first=True)
    padded["labels"] = pad(
        [labels[number] for number in kept], batch_first=True, padding_value=IGNORE
    )
    padded["attention_mask"] = pad(
        [torch.ones_like(ids[number]) for number in kept], batch_first=True
    )
    return padded


def _unwrapped(model: Any) -> Any:
    """The model inside `torch.compile` and DDP, which a trial run would otherwise disturb."""
    model = getattr(model, "_orig_mod", model)
    parallel = type(model).__name__ in ("DistributedDataParallel", "DataParallel")
    return _unwrapped(model.module) if parallel else model


def _device_of(model: Any) -> Any:
    return next(model.parameters()).device


def _vocabulary_size(model: Any) -> int:
    sizes = (getattr(module, "num_embeddings", 0) for module in model.modules())
    return max(sizes, default=0) or 3 * _SEGMENT + 1


def _logits(output: Any) -> Any:
    return output[0] if isinstance(output, tuple) else getattr(output, "logits", output)
