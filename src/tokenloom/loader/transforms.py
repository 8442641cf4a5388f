"""Running the user's function on each example of a batch."""

from __future__ import annotations

from collections.abc import Callable, Mapping, Sequence
from functools import partial
from typing import Any

import numpy as np

from tokenloom.core.arrays import Array, Ragged
from tokenloom.core.errors import UsageError, quote
from tokenloom.core.examples import IGNORE, Example, Segments
from tokenloom.core.shuffling import key_of
from tokenloom.loader.pieces import EXAMPLE, START, STORE, PieceReader
from tokenloom.loader.plans import RowRule
from tokenloom.training.objectives.base import Objective

Transform = Callable[[Example, np.random.Generator], Mapping[str, Any]]

_TRIALS = 32


def as_transforms(transform: Transform | Sequence[Transform] | None) -> list[Transform]:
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


def run_transform(step: Transform, example: Example, generator: np.random.Generator) -> Example:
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
            example = run_transform(step, example, generator)
        return example


class Transforming:
    """Tries the function on a few examples first, so that all ranks agree on what it does."""

    def __init__(
        self, function: Transform, read: PieceReader, objective: Objective, rule: RowRule, seed: int
    ) -> None:
        self._function, self._stores, self._seed = function, read.stores, seed
        self._batching, self._seq_len = rule.batching, rule.seq_len
        self._shifts = objective.packs
        self._fields = [
            k for k, each in read.fields.items() if each.level == "token" and k != "labels"
        ]
        self._floats = [each for each in read.fields.values() if each.is_optional]
        self._own = {"input_ids", "labels", *self._fields}
        trials = [
            self._run(self._with_floats(store[example]), (number, example, 0), 0)
            for number, store in enumerate(read.stores)
            for example in range(0, len(store), max(len(store) // _TRIALS, 1))
        ]
        self._changes = getattr(function, "changes_ids", False) or any(
            changed for _, changed in trials
        )
        self.sample = {k: v for made, _ in trials for k, v in made.items() if k not in self._own}
        self.beside_tokens = {
            name
            for name in self.sample
            if all(np.shape(made.get(name, 0))[:1] == made["input_ids"].shape for made, _ in trials)
        }

    def _with_floats(self, example: Example) -> Example:
        """In a mixture, one store may lack those of another."""
        labelled = example["labels"] != IGNORE
        return {each.name: each.where_absent(labelled) for each in self._floats} | example

    def apply(
        self, table: Array, epochs: list[int], segments: Segments
    ) -> tuple[Segments, dict[str, list[Any]], bool]:
        """The new segments, the added columns, and whether any rank's labels may have changed."""
        offsets, made, changed = segments.ids.offsets, [], self._changes
        beside = {"input_ids": segments.ids.values, **segments.beside_tokens}
        for piece, place in enumerate(table[:, [STORE, EXAMPLE, START]].tolist()):
            own = slice(offsets[piece], offsets[piece + 1])
            example = self._stores[place[0]][place[1]] | {k: v[own] for k, v in beside.items()}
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
        if made:
            beside |= {name: np.concatenate(columns[name]) for name in beside}
        ids = Ragged.from_lengths(
            beside.pop("input_ids"), [len(each["input_ids"]) for each in made]
        )
        added = {name: values for name, values in columns.items() if name not in self._own}
        return Segments(ids, beside, segments.apart), added, changed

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
        for field in self._stores[place[0]].schema.at("span"):
            if example[field.name] and not same_ids:
                raise UsageError(
                    f"A transform cannot change ids that have {field.name} among them."
                )
        kept = {name: np.asarray(result[name]) for name in self._fields if name in result}
        for name, values in (kept | {"labels": new_labels}).items():
            if values.shape != new_ids.shape:
                raise UsageError(f"A transform must keep {name} as long as input_ids.")
        if self._shifts:
            new_labels[:1] = IGNORE
        for each in self._floats:
            if (
                each.role == "weights" and same_ids
            ):  # A label that the transform has added weighs 1.
                is_new = (new_labels != IGNORE) & (labels == IGNORE) & (kept[each.name] == 0)
                kept[each.name] = np.where(is_new, np.float32(1), kept[each.name])
        added = {name: value for name, value in result.items() if name not in example}
        if reserved := added.keys() & {"attention_mask", "position_ids"}:
            raise UsageError(f"The loader makes {reserved.pop()} itself, so a transform cannot.")
        changed = not (same_ids and np.array_equal(new_labels, labels))
        return {**added, **kept, "input_ids": new_ids, "labels": new_labels}, changed
