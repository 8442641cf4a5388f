"""The ways to give a causal model some examples, from the fastest to the plainest."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np

from tokenloom.core.arrays import Array, Ragged, ranges
from tokenloom.core.trees import Tree
from tokenloom.training.attention import Kernel, Runs, attending
from tokenloom.training.libraries import torch
from tokenloom.training.models import device_of, text_config
from tokenloom.training.rotary import by_example, rescaling_layers
from tokenloom.training.varlen import varlen_keywords


@dataclass(frozen=True)
class Layout:
    """A model's inputs, and each example's path through them."""

    inputs: dict[str, Any]
    paths: Ragged
    runs: Runs | None = None
    rescaling: Sequence[Any] = ()
    """The rotary embeddings that must see one example at a time."""

    def call(self, model: Any, **keywords: Any) -> Any:
        if not self.runs:
            return model(**self.inputs, **keywords)
        with (
            attending(text_config(model), self.runs),
            by_example(self.rescaling, self.runs.queries),
        ):
            return model(**self.inputs, **keywords)

    def index(self, places: Array) -> tuple[Any, Any]:
        """Rows and columns. Those count from the end, since prompt tuning puts positions first."""
        ids = self.inputs["input_ids"]
        rows, columns = np.divmod(places, ids.shape[1])
        return _on(ids.device, rows), _on(ids.device, columns - ids.shape[1])


def as_runs(examples: Ragged, model: Any, kernel: Kernel, *, share: bool = True) -> Layout:
    """One row with no padding: a tree, or the examples end to end."""
    rescaling, device = rescaling_layers(model, int(examples.lengths.max())), device_of(model)
    tree = Tree.of(examples) if share and not rescaling else Tree.unshared(examples)
    inputs = {
        "input_ids": _on(device, tree.ids[None]),
        "position_ids": _on(device, tree.depths[None]),
    }
    return Layout(inputs, tree.paths, Runs.of(tree, kernel, device), rescaling)


def as_packed(examples: Ragged, width: int, varlen: bool, device: Any) -> Layout:
    """For the model's own attention, which finds the boundaries from the positions."""
    starts, end = [], 0
    for length in examples.lengths.tolist():
        starts.append(end if end % width + length <= width else end + -end % width)
        end = starts[-1] + length
    paths = Ragged(ranges(np.array(starts), examples.lengths), examples.offsets)
    ids = np.zeros(end + -end % width, np.int64)
    ids[paths.values] = examples.values
    edges = np.unique([*starts, *(starts + examples.lengths), len(ids)])
    arrays = {"input_ids": ids, "position_ids": ranges(0, sizes := np.diff(edges))}
    inputs = {name: _on(device, array.reshape(-1, width)) for name, array in arrays.items()}
    return Layout(
        inputs | (varlen_keywords(sizes.tolist(), inputs["input_ids"]) if varlen else {}), paths
    )


def as_padded(examples: Ragged, device: Any, pad: int = 0) -> Layout:
    real = np.arange(examples.lengths.max()) < examples.lengths[:, None]
    ids = np.full(real.shape, pad, np.int64)
    ids[real] = examples.values
    inputs = {"input_ids": _on(device, ids), "attention_mask": _on(device, real.astype(np.int64))}
    return Layout(inputs, Ragged(np.flatnonzero(real), examples.offsets))


def _on(device: Any, values: Array) -> Any:
    return torch.as_tensor(values, device=device)
