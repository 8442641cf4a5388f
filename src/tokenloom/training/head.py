"""The loss at each label, from logits that are made a few at a time and never kept.

The output layer is intercepted, so that it sees only the positions that predict a label. That
happens within the model's own `forward`, where FSDP has gathered its weights.
"""

from __future__ import annotations

from collections.abc import Callable, Iterator
from contextlib import contextmanager
from contextvars import ContextVar
from dataclasses import dataclass
from typing import Any

from tokenloom.core.errors import UsageError
from tokenloom.training.libraries import torch, uncompiled
from tokenloom.training.models import logits_of, replaced_forward

# On a CPU small tiles stay in the cache, and on an accelerator large ones keep it busy.
_MOST_LOGITS = {"cpu": 1 << 21}
_MOST_LOGITS_ELSEWHERE = 1 << 26
_FEWEST_ROWS = 256

_stand_in: ContextVar[Callable[[Any], Any]] = ContextVar("stand_in")


def _call_stand_in(states: Any) -> Any:
    return _stand_in.get()(states)


@contextmanager
def intercepted(layer: Any, stand_in: Callable[[Any], Any]) -> Iterator[None]:
    """Compiled code always sees the same function, and so is not compiled again."""
    token = _stand_in.set(stand_in)
    try:
        with replaced_forward(layer, uncompiled(_call_stand_in)):
            yield
    finally:
        _stand_in.reset(token)


@dataclass(frozen=True)
class Head:
    """What a model does to its output layer's result: `cap * tanh(scale * x / cap)`."""

    width: int
    scale: float = 1.0
    cap: float | None = None

    def finish(self, logits: Any) -> Any:
        logits = logits.float() if self.scale == 1 else logits.float() * self.scale
        return (logits / self.cap).tanh() * self.cap if self.cap else logits

    def run(
        self,
        layer: Any,
        call: Callable[[], Any],
        at: Any,
        labels: Any,
        smoothing: float,
        summed: bool,
    ) -> tuple[Any, Any]:
        """Each label's loss, or just their sum; and the output of `call`, which runs the model.

        `at` indexes the rows and columns of the positions that predict `labels`.
        """
        forward, found = layer.forward, []

        def stand_in(states: Any) -> Any:
            chosen = states[tuple(each.to(states.device) for each in at)]
            found.append(
                self._losses(layer, forward, chosen, labels.to(states.device), smoothing, summed)
            )
            return (found[0].sum() * 0).expand(1, 1, self.width).clone()

        with intercepted(layer, stand_in):
            output = call()
        # DDP and FSDP prepare for the backward pass when it reaches what the model returned.
        return found[0] + logits_of(output, 1)[0, 0, 0].to(found[0].device) * 0, output

    def _losses(
        self, layer: Any, forward: Any, states: Any, labels: Any, smoothing: float, summed: bool
    ) -> Any:
        most = _MOST_LOGITS.get(states.device.type, _MOST_LOGITS_ELSEWHERE)
        rows = max(most // self.width, _FEWEST_ROWS)
        if getattr(forward, "__func__", None) is not torch.nn.Linear.forward:
            return self._by_rows(forward, states, labels, smoothing, rows)
        # The fused loss keeps its total in the states' own type, which half precision cannot hold.
        is_full = states.dtype.itemsize >= 4 and not torch.is_autocast_enabled(states.device.type)
        can_fuse = is_full and hasattr(torch.nn, "LinearCrossEntropyOptions")  # From torch 2.13.
        if not (summed and can_fuse and self.scale == 1) or self.cap or smoothing:
            return self._by_columns(
                layer, states, labels, smoothing, max(most // len(labels), _FEWEST_ROWS)
            )
        # It takes the gradients while it has the logits, and so need not make them twice.
        options = torch.nn.LinearCrossEntropyOptions(batch_chunk_size=rows, chunking_method=None)
        total = torch.nn.functional.linear_cross_entropy(
            states, layer.weight, labels, linear_bias=layer.bias, reduction="sum", options=options
        )
        if total.requires_grad:
            total.register_hook(_refuse_second_order)
        return total.float()

    def _by_rows(self, forward: Any, states: Any, labels: Any, smoothing: float, rows: int) -> Any:
        """For a layer that can only be called, such as one with an adapter."""

        def losses(own: Any, wanted: Any) -> Any:
            logits = self.finish(forward(own))
            return torch.nn.functional.cross_entropy(
                logits, wanted.to(logits.device), reduction="none", label_smoothing=smoothing
            )

        parts = zip(states.split(rows), labels.split(rows), strict=True)
        return torch.cat([_recomputed(losses, *part) for part in parts])

    def _by_columns(
        self, layer: Any, states: Any, labels: Any, smoothing: float, columns: int
    ) -> Any:
        """A stretch of the vocabulary at a time, so that each weight's gradient is made once."""

        def summary(own: Any, weight: Any, bias: Any, first: int) -> tuple[Any, Any]:
            logits, places = (
                self.finish(torch.nn.functional.linear(own, weight, bias)),
                labels - first,
            )
            inside = (places >= 0) & (places < len(weight))
            wanted = logits.gather(1, (places * inside)[:, None])[:, 0] * inside
            if smoothing:
                wanted = (1 - smoothing) * wanted + smoothing * logits.sum(1) / self.width
            return logits.logsumexp(1), wanted

        firsts = range(0, self.width, columns)
        biases = [None] * len(firsts) if layer.bias is None else layer.bias.split(columns)
        parts = zip(layer.weight.split(columns), biases, firsts, strict=True)
        found = [_recomputed(summary, states, *part, preserve_rng_state=False) for part in parts]
        totals, wanted = map(torch.stack, zip(*found, strict=True))
        return totals.logsumexp(0) - wanted.sum(0)


def _refuse_second_order(_: Any) -> None:
    if torch.is_grad_enabled():
        raise UsageError(
            "batch.loss cannot be differentiated twice. Make the loss from batch.logprobs."
        )


def _recomputed(function: Callable[..., Any], *arguments: Any, **options: Any) -> Any:
    """Keeps nothing for the backward pass, which calls it again."""
    return torch.utils.checkpoint.checkpoint(function, *arguments, use_reentrant=False, **options)
