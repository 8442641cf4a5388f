"""What can be read off a model, through DDP, `torch.compile` and PEFT."""

from __future__ import annotations

import inspect
import sys
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from typing import Any

from tokenloom.training.libraries import torch


def unwrapped(model: Any) -> Any:
    """The model inside `torch.compile` and DDP, which a trial run would otherwise disturb."""
    model = getattr(model, "_orig_mod", model)
    parallel = type(model).__name__ in ("DistributedDataParallel", "DataParallel")
    return unwrapped(model.module) if parallel else model


def innermost(model: Any) -> Any:
    """The model inside PEFT and FSDP too. Read its settings, but run `model`."""
    model = unwrapped(model)
    if type(model).__name__ == "FullyShardedDataParallel":
        return innermost(model.module)
    return innermost(model.get_base_model()) if hasattr(model, "get_base_model") else model


def text_config(model: Any) -> Any:
    """The settings of a model of transformers. None for any other, whose insides are unknown."""
    inner = innermost(model)
    # Its replicas run in other threads, which would not see what is set up for this one.
    if type(model).__name__ == "DataParallel" or not hasattr(inner, "get_output_embeddings"):
        return None
    config: Any = getattr(inner, "config", None)
    return config.get_text_config() if hasattr(config, "get_text_config") else None


def beside_class(module: Any, name: str) -> Any:
    """A function in the file that defines a module's class. FSDP and users subclass those."""
    files = (sys.modules.get(kind.__module__) for kind in type(module).__mro__)
    return next((getattr(file, name) for file in files if hasattr(file, name)), None)


def device_of(model: Any) -> Any:
    return next(model.parameters()).device


def logits_of(output: Any, width: int) -> Any:
    """The logits at the input's `width` positions. Prompt tuning puts others before them."""
    logits = output[0] if isinstance(output, tuple) else getattr(output, "logits", output)
    return logits[:, -width:]


def reads_last_token(model: Any) -> bool:
    """In transformers, the classifiers that do are decoders, whose head is `score`."""
    return hasattr(innermost(model), "score")


def embedding_rows(model: Any) -> int | None:
    """How many ids the model has an embedding for, if it says."""
    with suppress(AttributeError, NotImplementedError):
        return int(innermost(model).get_input_embeddings().num_embeddings)
    return None


def learnt_positions(model: Any) -> int | None:
    """The longest example that the model takes, if it has a table with a row for each position."""
    model = innermost(model)
    stated = getattr(getattr(model, "config", None), "max_position_embeddings", None)
    if not stated:
        return None
    for name, module in model.named_modules():
        is_table = name.endswith(("wpe", "position_embeddings", "embed_positions"))
        if is_table and hasattr(module, "num_embeddings"):
            # RoBERTa's positions start after its padding id.
            reserved = module.padding_idx + 1 if module.padding_idx is not None else 0
            return int(stated - reserved)
    return None


def takes(model: Any, keyword: str) -> bool:
    """A model of transformers accepts any keyword, and passes it on to code that may not."""
    model = unwrapped(model)
    parameters = inspect.signature(model.forward).parameters
    open_ended = any(each.kind is each.VAR_KEYWORD for each in parameters.values())
    return keyword in parameters or (open_ended and not hasattr(model, "save_pretrained"))


@contextmanager
def replaced_forward(layer: Any, forward: Any) -> Iterator[None]:
    """A hook would not do, since compiled code does not notice a new one."""
    earlier, layer.forward = vars(layer).get("forward"), forward
    try:
        yield
    finally:
        del layer.forward
        if earlier:
            layer.forward = earlier


@contextmanager
def evaluating(model: Any) -> Iterator[None]:
    """No dropout and no gradients. Afterwards each module is in the mode that it was in."""
    modes = {module: module.training for module in model.modules()}
    model.eval()
    try:
        with torch.no_grad():
            yield
    finally:
        # An older torch would reuse the weights that autocast cast here, which have no gradient.
        torch.clear_autocast_cache()
        for module, training in modes.items():
            module.training = training
