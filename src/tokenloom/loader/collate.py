"""From a planned batch to its arrays."""

from __future__ import annotations

from dataclasses import dataclass
from itertools import accumulate, pairwise
from typing import Any

import numpy as np

from tokenloom.core.arrays import Array
from tokenloom.core.errors import UsageError
from tokenloom.core.examples import IGNORE, Segments
from tokenloom.loader.pieces import EXAMPLE, STORE, PieceReader
from tokenloom.loader.plans import RowRule
from tokenloom.loader.schedule import BatchPlan
from tokenloom.loader.transforms import Transforming
from tokenloom.loader.trees import tree_batch
from tokenloom.training.batch import Batch
from tokenloom.training.objectives.base import Objective


@dataclass(frozen=True)
class Collator:
    read: PieceReader
    objective: Objective
    rule: RowRule
    batch_size: int
    seed: int
    transforming: Transforming | None

    def __call__(self, plan: BatchPlan) -> Batch:
        table = plan.table
        segments = self.objective.relabel(
            self.read(table), lambda: self.read.keys(table, self.seed, plan.epochs)
        )
        added: dict[str, list[Any]] = {}
        changed = False
        if self.transforming:
            segments, added, changed = self.transforming.apply(table, plan.epochs, segments)
        lengths, pieces = segments.ids.lengths, self._pieces_in_rows(plan)
        pad_id = self.read.stores[0].manifest.tokenizer.pad_id
        grid = _Grid(lengths, pieces, self.rule.seq_len if self.rule.batching == "pack" else None)
        if self.rule.batching == "tree":
            batch = tree_batch(segments, pieces, pad_id, self.read.fields)
        else:
            batch = self._flat_batch(segments, grid, pad_id)
        rows = len(table) if self.rule.shares_rows else grid.shape[0]
        for key, listed in segments.apart.items():
            field = self.read.fields[key]
            blank = np.zeros([1] * field.is_list, field.batch_type)
            batch[key] = _stacked(
                listed, blank, rows, IGNORE if key == "labels" else field.padding
            ).astype(blank.dtype)
        for key, listed in added.items():
            batch[key] = self._added(key, listed, grid, lengths, rows)
        batch.examples = list(
            zip(table[:, STORE].tolist(), table[:, EXAMPLE].tolist(), strict=True)
        )
        batch.objective, batch.criterion = self.objective.name, self.objective
        batch.step_targets = None if changed else plan.step_targets
        batch.loss_inputs = [key for key, each in self.read.fields.items() if each.is_for_loss]
        self.objective.add_to(batch, self.read.stores)
        return batch

    def _flat_batch(self, segments: Segments, grid: _Grid, pad_id: int) -> Batch:
        # One block for all three: allocators keep one large block for reuse, where they would hand
        # three smaller ones back to the system and fault them in again for every batch.
        block = np.empty((3, *grid.shape), np.int64)
        batch = Batch(input_ids=grid.place(segments.ids.values, pad_id, block[0]))
        for key, values in segments.beside_tokens.items():
            is_labels = key == "labels"
            padding = IGNORE if is_labels else self.read.fields[key].padding
            batch[key] = grid.place(values, padding, block[1] if is_labels else None)
        if self.rule.batching == "pack":
            batch.update(position_ids=grid.positions(block[2]), use_cache=False)
        else:
            real = np.ones(len(segments.ids.values), bool)
            batch["attention_mask"] = grid.place(real, 0, block[2])
        batch.sizes, batch.places = grid.sizes, grid.places
        return batch

    def _pieces_in_rows(self, plan: BatchPlan) -> list[int]:
        """How many pieces each row of the arrays has. What the plan lacks is rows of padding."""
        counts, lacking = [len(row.table) for row in plan.rows], self.batch_size - len(plan.rows)
        return (counts if self.rule.shares_rows else [1] * sum(counts)) + [0] * lacking

    def _added(self, name: str, values: list[Any], grid: _Grid, lengths: Array, rows: int) -> Any:
        """A column that a transform added: beside the tokens, or with one entry an example."""
        assert self.transforming is not None
        sample = np.asarray(values[0] if values else self.transforming.sample[name])
        if sample.dtype.kind not in "biuf":
            return values
        if name in self.transforming.beside_tokens and list(map(len, values)) == lengths.tolist():
            if self.rule.batching == "tree":
                raise UsageError(
                    f'A tree cannot hold {name}, a value for each token. Pass batching="pack".'
                )
            return grid.place(np.concatenate(values or [sample[:0]]), 0)
        return _stacked(values, sample, rows, 0)


def _stacked(values: list[Any], sample: Array, rows: int, padding: Any) -> Array:
    """One entry an example, each as large as the largest. With none, `sample` gives the shape."""
    arrays = [np.asarray(value) for value in values]
    shape = np.max([array.shape for array in arrays or [sample]], axis=0).astype(int)
    filled = [array.dtype for array in arrays if array.size] or [sample.dtype]
    column = np.full((rows, *shape), padding, np.result_type(*set(filled)))
    for row, array in enumerate(arrays):
        corner: Any = row, *map(slice, array.shape)
        column[corner] = array
    return column


class _Grid:
    """Where pieces go in a batch: `pieces[r]` of them in row r, and then padding."""

    def __init__(self, lengths: Array, pieces: list[int], width: int | None) -> None:
        sizes = lengths.tolist()
        rows = [sizes[first:last] for first, last in pairwise(accumulate(pieces, initial=0))]
        used = [sum(row) for row in rows]
        width = width or max(*used, 1)
        self.shape = len(rows), width
        self.sizes = [size for row in rows for size in (*row, width - sum(row)) if size]
        self.places = [
            (number, start, size)
            for number, row in enumerate(rows)
            for start, size in zip(accumulate(row, initial=0), row, strict=False)
        ]
        self._spans = list(pairwise(accumulate(used, initial=0)))

    def positions(self, grid: Array) -> Array:
        counting = np.arange(self.shape[1])
        np.concatenate([counting[:size] for size in self.sizes], out=grid.reshape(-1))
        return grid

    def place(self, values: Array, padding: Any, grid: Array | None = None) -> Array:
        grid = np.empty(self.shape + values.shape[1:], values.dtype) if grid is None else grid
        if values.size == grid.size:
            grid[...] = values.reshape(grid.shape)
            return grid
        for row, (start, stop) in zip(grid, self._spans, strict=True):
            row[: stop - start] = values[start:stop]
            row[stop - start :] = padding
        return grid
