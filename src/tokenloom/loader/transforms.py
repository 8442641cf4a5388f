"""Running the user's function on each example of a batch."""

from __future__ import annotations

from collections.abc import Callable, Mapping, Sequence
from functools import partial
from typing import Any, NamedTuple

import numpy as np

from tokenloom.arrays import Array, offsets_of
from tokenloom.errors import UsageError, quote
from tokenloom.examples import IGNORE
from tokenloom.loader.lane import EXAMPLE, LENGTH, START, STORE
from tokenloom.loader.plans import Batching
from tokenloom.shuffling import key_of
from tokenloom.store.store import Store

Example = dict[str, Any]
Transform = Callable[[Example, np.random.Generator], Mapping[str, Any]]

_TRIALS = 32


def as_steps(transform: Transform | Sequence[Transform] | None) -> list[Transform]:
    if transform is None:
        return []
    steps: list[Any] = list(transform) if isinstance(transform, list | tuple) else [transform]
    if not all(map(callable, steps)):
        raise UsageError(f"transform is a function or a list of them, not {quote(transform)}.")
    return steps


def name_of(step: Callable[..., Any]) -> str:
    """What a saved state knows a transform by. Its module is left out, which may be `__main__`."""
    if isinstance(step, partial):
        return name_of(step.func)
    return str(getattr(step, "__name__", type(step).__name__))


def generator_for(seed: int, epoch: int, *place: int) -> np.random.Generator:
    """`place` is the store's number, the example's, and where in it the piece starts."""
    return np.random.default_rng(key_of("transform", seed, epoch, *place))


def run_step(step: Transform, example: Example, generator: np.random.Generator) -> Example:
    if not isinstance(result := step(dict(example), generator), Mapping):
        raise UsageError("A transform must return the example, or a mapping of what it adds.")
    return {**example, **result}


class Chain:
    """Several transforms as one. Each sees what those before it have done."""

    def __init__(self, steps: Sequence[Transform]) -> None:
        self._steps = steps
        self.changes_ids = any(getattr(step, "changes_ids", False) for step in steps)

    def __call__(self, example: Example, generator: np.random.Generator) -> Example:
        for step in self._steps:
            example = run_step(step, example, generator)
        return example


class Transformed(NamedTuple):
    ids: Array
    labels: Array
    lengths: Array
    columns: dict[str, list[Any]]
    changed: bool
    """Whether the labels may differ from the stored ones, here or on another rank."""


class Transforming:
    """Tries the function on a few examples first, so that all ranks agree on what it does."""

    def __init__(
        self,
        function: Transform,
        stores: Sequence[Store],
        seed: int,
        batching: Batching,
        seq_len: int | None,
    ) -> None:
        self._function, self._stores, self._seed, self._batching = function, stores, seed, batching
        self._seq_len = seq_len
        trials = [
            self._run(store[example], (number, example, 0), 0)
            for number, store in enumerate(stores)
            for example in range(0, len(store), max(len(store) // _TRIALS, 1))
        ]
        self._changes = getattr(function, "changes_ids", False) or any(
            changed for _, changed in trials
        )
        self.sample = {name: value for made, _ in trials for name, value in made.items()}
        del self.sample["input_ids"], self.sample["labels"]
        self.beside_tokens = {
            name
            for name in self.sample
            if all(np.shape(made.get(name, 0))[:1] == made["input_ids"].shape for made, _ in trials)
        }

    def apply(self, table: Array, epochs: list[int], ids: Array, labels: Array) -> Transformed:
        offsets, made, changed = offsets_of(table[:, LENGTH]), [], self._changes
        for piece, place in enumerate(table[:, [STORE, EXAMPLE, START]].tolist()):
            own = slice(offsets[piece], offsets[piece + 1])
            example = self._stores[place[0]][place[1]] | {
                "input_ids": ids[own],
                "labels": labels[own],
            }
            result, differs = self._run(example, place, epochs[piece])
            if self._seq_len and (length := len(result["input_ids"])) > self._seq_len:
                raise UsageError(
                    f"The transform makes {example['file']}:{example['line']} {length:,} tokens "
                    f"long, past seq_len={self._seq_len}. Have it cut what it makes, or build the "
                    "store with a --max-length that leaves room."
                )
            made.append(result)
            changed |= differs
        if changed and not self._changes:
            raise UsageError(
                "The transform has changed an example's ids or labels, which it did not on trial, "
                "so step_targets would be wrong. Set changes_ids = True on the function."
            )
        names = dict.fromkeys([*self.sample, *(name for result in made for name in result)])
        try:
            columns = {name: [result[name] for result in made] for name in names}
        except KeyError as name:
            raise UsageError(
                f"The transform must give {name} to every example, or to none."
            ) from None
        tokens, targets = columns.pop("input_ids", [ids]), columns.pop("labels", [labels])
        lengths = np.array([len(result["input_ids"]) for result in made], np.int64)
        return Transformed(
            np.concatenate(tokens), np.concatenate(targets), lengths, columns, changed
        )

    def _run(self, example: Example, place: Sequence[int], epoch: int) -> tuple[Example, bool]:
        """The ids, labels and added columns, and whether the ids or labels have changed."""
        generator = generator_for(self._seed, epoch, *place)
        ids, labels = example["input_ids"], example["labels"]
        result = self._function(
            {**example, "input_ids": ids.astype(np.int64), "labels": labels.astype(np.int64)},
            generator,
        )
        new_ids = np.array(result.get("input_ids", ids), np.int64)
        new_labels = np.array(result.get("labels", labels), np.int64)
        if not (same_ids := np.array_equal(new_ids, ids)) and self._batching != "pad":
            raise UsageError('A transform that changes input_ids needs batching="pad".')
        if example.get("clips") and not same_ids:
            raise UsageError("A transform cannot change ids that have slots for audio.")
        if new_ids.shape != new_labels.shape:
            raise UsageError("A transform must keep labels as long as input_ids.")
        if self._stores[0].manifest.objective == "next-token":
            new_labels[:1] = IGNORE
        added = {name: value for name, value in result.items() if name not in example}
        if reserved := added.keys() & {"attention_mask", "position_ids"}:
            raise UsageError(f"The loader makes {reserved.pop()} itself, so a transform cannot.")
        changed = not (same_ids and np.array_equal(new_labels, labels))
        return {**added, "input_ids": new_ids, "labels": new_labels}, changed
