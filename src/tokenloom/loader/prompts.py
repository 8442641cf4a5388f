"""Batches of prompts, for generation."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np

from tokenloom.core.arrays import Array
from tokenloom.core.examples import IGNORE
from tokenloom.loader.pieces import EXAMPLE, STORE
from tokenloom.loader.schedule import BatchPlan
from tokenloom.store.store import Store
from tokenloom.training.batch import Batch


@dataclass(frozen=True)
class PromptCollator:
    """`rows` is None under "bucket", where a batch has as many rows as examples."""

    stores: Sequence[Store]
    rows: int | None

    def __call__(self, plan: BatchPlan) -> Batch:
        chosen = [(store, example) for store, example in plan.table[:, [STORE, EXAMPLE]].tolist()]
        examples = [self.stores[store][number] for store, number in chosen]
        manifest = self.stores[0].manifest
        ids = [each["input_ids"][: each["context_length"]] for each in examples]
        # A decoder goes on from the end of its row, so that is where its prompt must end.
        left = not self.stores[0].schema.labels_stand_apart
        batch = Batch(
            input_ids=self._padded(ids, manifest.tokenizer.pad_id, left=left),
            attention_mask=self._padded([np.ones_like(row) for row in ids], 0, left=left),
        )
        width = batch["input_ids"].shape[1]
        batch.examples, batch.objective = chosen, manifest.objective
        batch.places = [
            (row, width - len(own) if left else 0, len(own)) for row, own in enumerate(ids)
        ]
        for each in examples:
            labels = np.atleast_1d(each["labels"])
            answer = labels[len(labels) - each["answer_length"] :]
            batch.answers = [*batch.answers, answer[answer != IGNORE].tolist() or None]
        return batch

    def _padded(self, rows: list[Array], padding: int, *, left: bool) -> Array:
        width = max([1, *map(len, rows)])
        grid = np.full((self.rows or max(len(rows), 1), width), padding, np.int64)
        for line, row in zip(grid, rows, strict=False):
            line[slice(width - len(row), None) if left else slice(len(row))] = row
        return grid
