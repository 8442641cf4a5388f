"""Rotary embeddings whose frequencies depend on the length: LongRoPE, and dynamic scaling.

transformers chooses them by the longest example in a call, which would change all the others.
"""

from __future__ import annotations

from collections.abc import Iterator, Sequence
from contextlib import ExitStack, contextmanager
from functools import partial
from typing import Any

from tokenloom.training.libraries import torch, uncompiled
from tokenloom.training.models import innermost, replaced_forward, text_config


def rescaling_layers(model: Any, longest: int) -> list[Any]:
    """Those that would leave their usual frequencies for an example of that length."""
    config = text_config(model)
    rope = getattr(config, "rope_parameters", None) or {}
    if rope.get("rope_type") == "longrope":
        usual = rope["original_max_position_embeddings"]
    elif rope.get("rope_type") == "dynamic":
        usual = config.max_position_embeddings
    else:
        return []
    return [
        each
        for each in innermost(model).modules()
        if longest > usual and hasattr(each, "rope_type")
    ]


@contextmanager
def by_example(layers: Sequence[Any], lengths: list[int]) -> Iterator[None]:
    """Each layer is called once for each example of a row that shares no token."""

    def in_turn(forward: Any, states: Any, position_ids: Any) -> tuple[Any, ...]:
        parts = []
        for own in position_ids.split(lengths, dim=-1):
            forward(
                states, own[..., :1]
            )  # Dynamic scaling keeps the longest until a short one comes.
            parts.append(forward(states, own))
        return tuple(torch.cat(each, dim=-2) for each in zip(*parts, strict=True))

    with ExitStack() as stack:
        for layer in layers:
            stack.enter_context(
                replaced_forward(layer, partial(uncompiled(in_turn), layer.forward))
            )
        yield
