"""A batch's share of the mean loss of its optimiser step."""

from __future__ import annotations

import warnings
from typing import TYPE_CHECKING, Any
from weakref import WeakKeyDictionary

from tokenloom.errors import TokenloomWarning, UsageError
from tokenloom.examples import IGNORE
from tokenloom.extras import require
from tokenloom.training import models
from tokenloom.training.routers import router_loss
from tokenloom.training.trials import Boundaries, boundaries_for

if TYPE_CHECKING:
    from tokenloom.loader.batch import Batch

_MODEL_INPUTS = "input_ids", "attention_mask", "position_ids"
_CONDITIONS = "fragment_ids", "fragment_mask", "context", "context_mask"
# For each model, by the attention that it was using.
_verdicts: WeakKeyDictionary[Any, dict[str, Boundaries | None]] = WeakKeyDictionary()


def batch_loss(batch: Batch, model: Any, label_smoothing: float) -> Any:
    torch = require("torch", "torch", "Batch.loss")
    if "labels" not in batch:
        raise UsageError("A batch of prompts has no labels, and so no loss.")
    _check_fits(batch, model)
    batch = batch.to(models.device_of(model))
    boundaries = _boundaries(model) if batch.packed else None
    if batch.packed and boundaries is None:
        if "audio" in batch:
            raise UsageError('This model cannot take packed speech. Pass batching="pad".')
        batch = _unpacked(batch, torch)

    inputs = _inputs(batch, model) | (batch.varlen if boundaries == "varlen" else {})
    output, labels = model(**inputs), batch["labels"]
    if batch.objective == "seq2seq":
        logits = output.logits
    else:
        logits = models.logits_of(output, labels.shape[1])
    if batch.objective == "next-token":
        logits, labels = logits[:, :-1], labels[:, 1:]
    labels = labels.to(logits.device)
    labelled = labels != IGNORE
    logits, labels = logits[labelled].float(), labels[labelled]
    if len(labels) and (largest := int(labels.max())) >= logits.shape[-1]:
        raise UsageError(
            f"The batch has the label {largest:,}, and the model gives {logits.shape[-1]:,} "
            "logits. For tagging, load it with num_labels=len(store.label_names)."
        )
    cross_entropy = torch.nn.functional.cross_entropy
    total = cross_entropy(logits, labels, reduction="sum", label_smoothing=label_smoothing)

    # A term for the whole batch counts once for each label, so a step's terms are averaged.
    if len(labels) and getattr(output, "encoder_aux_loss", None) is not None:
        total = total + len(labels) * (output.loss - cross_entropy(logits, labels))
    elif (routing := router_loss(model, output, _real_tokens(batch, inputs))) is not None:
        total = total + len(labels) * routing.to(total.device)
    if batch.step_targets is None:
        return total / max(len(labels), 1) / batch.accumulate
    return total * (batch.world_size / max(batch.step_targets, 1))


def _inputs(batch: Batch, model: Any) -> dict[str, Any]:
    inputs = {name: batch[name] for name in _MODEL_INPUTS if name in batch}
    inputs |= {name: value for name, value in batch.items() if name.startswith("audio")}
    inputs |= {n: batch[n] for n in _CONDITIONS if n in batch and models.takes(model, n)}
    if "attention_mask" in inputs:
        # A filler row that attends to nothing gives NaN in some attention kernels.
        inputs["attention_mask"] = inputs["attention_mask"].clone()
        inputs["attention_mask"][:, 0] = 1
    if batch.objective == "next-token":
        inputs["use_cache"] = False
    elif batch.objective == "seq2seq":  # The model makes its decoder's inputs from the labels.
        inputs["labels"] = batch["labels"]
    return inputs


def _real_tokens(batch: Batch, inputs: dict[str, Any]) -> Any:
    """Where the examples' tokens are. A batch of padding alone has one, to keep means finite."""
    if batch.packed:
        real = inputs["input_ids"].new_zeros(inputs["input_ids"].shape)
        for row, start, length in batch.places:
            real[row, start : start + length] = 1
    else:
        real = batch["attention_mask"].clone()
    real[0, 0] = 1
    return real


def _check_fits(batch: Batch, model: Any) -> None:
    """On a GPU, an index past the end of a table would end the process without a message."""
    rows = None if "audio" in batch else models.embedding_rows(model)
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
                stacklevel=4,
            )
    return verdicts[attention]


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
