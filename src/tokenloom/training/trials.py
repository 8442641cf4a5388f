"""Finding out what a model does by running it on a few tokens. Its class's name proves nothing."""

from __future__ import annotations

import warnings
from typing import Any, Literal

from tokenloom.training.libraries import torch
from tokenloom.training.models import device_of, embedding_rows, evaluating, logits_of, unwrapped
from tokenloom.training.varlen import varlen_keywords

Boundaries = Literal["varlen", "positions"]
"""What tells a model where packed examples end: `batch.varlen` too, or `position_ids` alone."""

# Two rows, since transformers' flash attention finds boundaries by itself in a batch of one.
_ROWS = (5, 7), (8, 4)
_WIDTH = 12


def check_packing(model: Any) -> bool:
    """Whether packing is safe for a model: changing one segment must not move its neighbours.

    Recurrent, convolutional and linear-attention layers and ALiBi carry state across a boundary.

    Args:
        model: A causal model. It is run as `model(**batch)` runs it, on two rows and with
            `batch.varlen`. Its weights, mode and random state are left as they were.

    Returns:
        Whether `model(**batch)` keeps a packed batch's examples apart.

    Examples:
        >>> batching = "pack" if tokenloom.check_packing(model) else "bucket"
    """
    return boundaries_for(model) is not None


def boundaries_for(model: Any) -> Boundaries | None:
    """How to pack for a model, or None if it cannot keep packed examples apart."""
    sizes = [size for row in _ROWS for size in row]
    positions = torch.cat([torch.arange(size) for size in sizes]).view(-1, _WIDTH)
    positions = positions.to(device_of(model))
    changed = torch.zeros_like(positions, dtype=torch.bool)
    for row, (first, _) in enumerate(_ROWS):
        changed[row, :first] = True
    plain = {"position_ids": positions, "use_cache": False}
    ways: dict[Boundaries, dict[str, Any]] = {
        "varlen": plain | varlen_keywords(sizes, positions),
        "positions": plain,
    }
    for way, keywords in ways.items():
        try:
            return way if _others_stay(model, changed, keywords) else None
        except (torch.OutOfMemoryError, MemoryError):
            raise
        except Exception:  # It does not take these keywords, or cannot work with them.
            continue
    return None


def is_causal(model: Any) -> bool:
    """Whether a token's logits depend on none of the tokens after it."""
    changed = (torch.arange(_WIDTH, device=device_of(model)) >= _WIDTH // 2)[None]
    return _others_stay(model, changed, {"attention_mask": torch.ones_like(changed).long()})


def trial_ids(numbers: Any, size: int) -> Any:
    """Ids below `size`, but for the first few: those are often padding, which is treated apart."""
    first = min(4, size // 2)
    return numbers % (size - first) + first


def _others_stay(model: Any, changed: Any, keywords: dict[str, Any]) -> bool:
    """Whether other ids where `changed` is set leave all the other positions' logits alone."""
    model = unwrapped(model)
    tables = (getattr(module, "num_embeddings", 0) for module in model.modules())
    size = embedding_rows(model) or max(tables) or 2 * _WIDTH
    counting = torch.arange(changed.numel(), device=changed.device).view(changed.shape)
    with evaluating(model), warnings.catch_warnings(action="ignore"):
        one, other = (
            logits_of(model(input_ids=trial_ids(ids, size), **keywords), _WIDTH)[~changed]
            for ids in (counting, counting + changed)
        )
    # Experts that route tokens in groups round a little differently with other company.
    noise = min(8 * torch.finfo(one.dtype).eps, 1e-3) * one.abs().max()
    return bool((one - other).abs().max() <= noise)
