"""Attention by runs: each run of tokens attends to its ancestors and, causally, to itself.

A packed example is a run with no ancestors. No mask over the whole row is ever made. It works
through transformers' interfaces for attention and its masks: while a model is switched over, each
layer gets a `Runs` in place of its mask, which also says if that layer has a sliding window.
"""

from __future__ import annotations

import dataclasses
from collections.abc import Iterator, Mapping
from contextlib import contextmanager
from contextvars import ContextVar
from dataclasses import dataclass, field
from functools import partial
from importlib import import_module
from typing import Any, Literal

from tokenloom.core.arrays import offsets_of
from tokenloom.core.trees import Tree
from tokenloom.training.libraries import torch, transformers, uncompiled
from tokenloom.training.models import beside_class
from tokenloom.training.varlen import VARLEN_KEYS

Kernel = Literal["varlen", "blocks"]
"""One call of a variable-length flash kernel, or a call of plain attention for each block."""

_PREFIX = "tokenloom:"
_BLOCK = 512


@dataclass(frozen=True)
class Runs:
    """`ancestry` has each run's keys end to end, or is None where those are just its own tokens."""

    kernel: Kernel
    queries: list[int]
    keys: list[int]
    ancestry: Any
    window: int | None = None
    _bands: dict[tuple[Any, ...], Any] = field(default_factory=dict)

    @classmethod
    def of(cls, tree: Tree, kernel: Kernel, device: Any) -> Runs:
        lengths, paths = tree.runs()
        shares = len(paths.values) > len(tree.ids)
        ancestry = torch.as_tensor(paths.values, device=device) if shares else None
        return cls(kernel, lengths.tolist(), paths.lengths.tolist(), ancestry)

    def __getitem__(self, _: Any) -> Runs:
        """Some models slice their mask to the keys at hand, which here are all of them."""
        return self

    def mask(self, depth: int, count: int, first: int, like: Any) -> Any:
        """For `count` queries from `depth`, over keys from `first`. All are views of one band."""
        longest, kind = max(self.keys), like.device.type
        dtype = torch.get_autocast_dtype(kind) if torch.is_autocast_enabled(kind) else like.dtype
        if (key := (self.window, dtype, like.device)) not in self._bands:
            rows = min(_BLOCK, max(self.queries))
            seen = torch.ones(rows, longest + rows, dtype=torch.bool, device=like.device).tril(
                longest
            )
            seen = seen.triu(longest - self.window + 1) if self.window else seen
            self._bands[key] = torch.zeros_like(seen, dtype=dtype).masked_fill(
                ~seen, torch.finfo(dtype).min
            )
        return self._bands[key][None, None, :count, longest - depth + first : longest + count]


_current: ContextVar[Runs | None] = ContextVar("runs", default=None)


def own_attention(config: Any) -> str:
    return str(config._attn_implementation).removeprefix(_PREFIX)


def kernels_for(config: Any, device: Any) -> list[Kernel]:
    """Those worth trying, the fastest first."""
    own = own_attention(config)
    if "flash" in own:
        return ["varlen"]
    if own == "sdpa" and device.type == "cuda":
        return ["varlen", "blocks"]
    return ["blocks"] if own in ("sdpa", "eager") else []


@contextmanager
def attending(config: Any, runs: Runs) -> Iterator[None]:
    token = _current.set(runs)
    _switch_over(config)
    try:
        yield
    finally:
        _switch_back(config)
        _current.reset(token)


def attend_again_in_backward(config: Any, result: Any) -> None:
    """Gradient checkpointing runs the layers a second time, with the `Runs` that they had."""

    def switch(_: Any) -> None:
        _switch_over(config)
        engine: Any = torch.autograd.Variable._execution_engine
        engine.queue_callback(partial(_switch_back, config))

    if result.requires_grad:
        result.register_hook(switch)


def _switch_over(config: Any) -> None:
    name = _PREFIX + own_attention(config)
    transformers.AttentionInterface.register(name, uncompiled(_attend))
    transformers.AttentionMaskInterface.register(name, uncompiled(_runs_as_mask))
    config._attn_implementation = name


def _switch_back(config: Any) -> None:
    config._attn_implementation = own_attention(config)


def _runs_as_mask(**asked: Any) -> Any:
    # A mask with rules of the model's own laid over it is not one that runs can follow.
    if (runs := _current.get()) is None or asked.get("use_vmap"):
        return transformers.AttentionMaskInterface()[own_attention(asked["config"])](**asked)
    return dataclasses.replace(runs, window=asked.get("local_size"))


def _attend(
    module: Any, query: Any, key: Any, value: Any, runs: Any, *more: Any, **settings: Any
) -> Any:
    """Tensors are of one row, by heads, by tokens. The result has tokens before heads."""
    name = own_attention(module.config)
    if not isinstance(runs, Runs):
        return _as_the_model_does(module, query, key, value, runs, *more, **settings)
    if runs.ancestry is not None:
        key, value = (each.index_select(2, runs.ancestry.to(each.device)) for each in (key, value))
    if runs.kernel == "blocks":
        own = partial(_as_the_model_does, module, **settings) if name == "eager" else None
        return _by_blocks(query, key, value, runs, own, settings), None
    edges = [
        torch.as_tensor(offsets_of(sizes), dtype=torch.int32, device=query.device)
        for sizes in (runs.queries, runs.keys)
    ]
    longest = max(runs.queries), max(runs.keys)
    if name != "sdpa":
        settings |= dict(zip(VARLEN_KEYS, (*edges, *longest), strict=True))
        return _as_the_model_does(module, query, key, value, None, **settings)
    if settings.get("dropout"):  # torch's kernel has none.
        return _by_blocks(query, key, value, runs, None, settings), None
    flat = (each[0].transpose(0, 1).to(value.dtype) for each in (query, key, value))
    window = runs.window - 1 if runs.window else -1, 0
    options = {"scale": settings.get("scaling"), "window_size": window, "enable_gqa": True}
    return import_module("torch.nn.attention.varlen").varlen_attn(
        *flat, *edges, *longest, **options
    )[None], None


def _as_the_model_does(module: Any, *arguments: Any, **settings: Any) -> Any:
    """Eager attention is the model's own code, which knows of its soft caps and its sinks."""
    config = module.config
    switched, name = config._attn_implementation, own_attention(config)
    eager = beside_class(module, "eager_attention_forward")
    config._attn_implementation = name
    try:
        attend = eager if name == "eager" else transformers.AttentionInterface()[name]
        return attend(module, *arguments, **settings)
    finally:
        config._attn_implementation = switched


def _by_blocks(
    query: Any, key: Any, value: Any, runs: Runs, eager: Any, settings: Mapping[str, Any]
) -> Any:
    def attend(q: Any, k: Any, v: Any, mask: Any) -> Any:
        if eager:
            return eager(q, k, v, mask)[0]
        dropout, scale = settings.get("dropout", 0.0), settings.get("scaling")
        return torch.nn.functional.scaled_dot_product_attention(
            q, k, v, mask, dropout, mask is None, scale=scale, enable_gqa=True
        ).transpose(1, 2)

    outputs = []
    splits = query.split(runs.queries, 2), key.split(runs.keys, 2), value.split(runs.keys, 2)
    for q, k, v in zip(*splits, strict=True):
        length = k.shape[2]
        depth, window = length - q.shape[2], runs.window or length
        if not (eager or depth or window < length):
            outputs.append(attend(q, k, v, None))
            continue
        for block in q.split(_BLOCK, 2):
            count, first = block.shape[2], max(depth - window + 1, 0)
            seen = slice(first, depth + count)
            outputs.append(
                attend(block, k[:, :, seen], v[:, :, seen], runs.mask(depth, count, first, q))
            )
            depth += count
    return torch.cat(outputs, 1)
