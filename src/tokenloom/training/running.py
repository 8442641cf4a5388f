"""Calling a model on a batch, in a layout that it can take."""

from __future__ import annotations

import warnings
from typing import Any
from weakref import WeakKeyDictionary

from tokenloom.core.errors import TokenloomWarning, UsageError
from tokenloom.core.examples import IGNORE
from tokenloom.core.extras import require
from tokenloom.training import models
from tokenloom.training.trials import Boundaries, boundaries_for

_ALWAYS_PASSED = "input_ids", "attention_mask", "position_ids"
_NEVER_PASSED = "labels", "use_cache"
# For each model, by the attention that it was using.
_verdicts: WeakKeyDictionary[Any, dict[str, Boundaries | None]] = WeakKeyDictionary()


def run_model(
    batch: Any, model: Any, *, with_labels: bool = False, **keywords: Any
) -> tuple[Any, Any]:
    """The model's output, and the batch as it was run: on its device, and perhaps padded."""
    torch = require("torch", "torch", "Batch.loss")
    _check_fits(batch, model)
    batch = batch.to(models.device_of(model))
    boundaries = _boundaries(model) if batch.packed else None
    varlen, padded = batch.varlen, batch.packed and boundaries is None
    if padded and batch.required_inputs:
        raise UsageError(
            f"This model cannot take a packed batch with {batch.required_inputs[0]}. "
            'Pass batching="pad".'
        )
    if padded:
        batch = _unpacked(batch, torch)
    inputs = {
        name: value
        for name, value in batch.items()
        if name in (*_ALWAYS_PASSED, *batch.required_inputs)
        or (not padded and name not in (*_NEVER_PASSED, *varlen) and models.takes(model, name))
    }
    if "attention_mask" in inputs:
        # A row of padding that attends to nothing gives NaN in some attention kernels.
        inputs["attention_mask"] = inputs["attention_mask"].clone()
        inputs["attention_mask"][:, 0] = 1
    inputs |= varlen if boundaries == "varlen" else {}
    inputs |= {"labels": batch["labels"]} if with_labels else {}
    return model(**inputs, **keywords), batch


def _check_fits(batch: Any, model: Any) -> None:
    """On a GPU, an index past the end of a table would end the process without a message."""
    rows = None if batch.required_inputs else models.embedding_rows(model)
    if rows and (largest := int(batch["input_ids"].max())) >= rows:
        raise UsageError(
            f"The batch has the id {largest:,}, and the model has {rows:,} embeddings. Build the "
            "store with the model's tokenizer, or if tokens were added to that, call "
            "model.resize_token_embeddings(len(store.tokenizer.pieces))."
        )
    longest = max(batch.sizes) if batch.packed else batch["input_ids"].shape[1]
    if longest > (positions := models.learnt_positions(model) or longest):
        raise UsageError(
            f"The batch needs {longest:,} positions, and the model has {positions:,}. "
            f"Pass seq_len={positions} to the loader."
        )


def _boundaries(model: Any) -> Boundaries | None:
    config = getattr(models.innermost(model), "config", None)
    attention = str(getattr(config, "_attn_implementation", ""))
    verdicts = _verdicts.setdefault(model, {})
    if attention not in verdicts:
        verdicts[attention] = boundaries_for(model)
        if verdicts[attention] is None:
            warnings.warn(
                f"{type(models.unwrapped(model)).__name__} lets packed examples see each other, so "
                'each is run as a padded row instead. batching="bucket" would waste less.',
                TokenloomWarning,
                stacklevel=5,
            )
    return verdicts[attention]


def _unpacked(batch: Any, torch: Any) -> Any:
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
