"""Batches made of whole examples, one a row: seq2seq pairs, and prompts for generation."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np

from tokenloom.arrays import Array
from tokenloom.examples import IGNORE
from tokenloom.loader.batch import Batch
from tokenloom.loader.lane import EXAMPLE, STORE
from tokenloom.loader.schedule import Order
from tokenloom.store.store import Store


@dataclass(frozen=True)
class ExampleCollator:
    """`rows` is None under "bucket", where a batch has as many rows as examples."""

    stores: Sequence[Store]
    rows: int | None
    prompts_only: bool

    def __call__(self, order: Order) -> Batch:
        pairs = [
            tuple(pair)
            for group in order.groups
            for pair in group.table[:, [STORE, EXAMPLE]].tolist()
        ]
        examples = [self.stores[store][number] for store, number in pairs]
        manifest = self.stores[0].manifest
        ids = [
            each["input_ids"][: each["context_length"] if self.prompts_only else None]
            for each in examples
        ]
        # A decoder goes on from the end of its row, so that is where its prompt must end.
        left = self.prompts_only and manifest.objective != "seq2seq"
        batch = Batch(
            input_ids=self._padded(ids, manifest.tokenizer.pad_id, left=left),
            attention_mask=self._padded([np.ones_like(row) for row in ids], 0, left=left),
        )
        width = batch["input_ids"].shape[1]
        batch.examples, batch.objective = pairs, manifest.objective
        batch.places = [
            (row, width - len(own) if left else 0, len(own)) for row, own in enumerate(ids)
        ]
        if self.prompts_only:
            answers = (
                each["labels"][len(each["labels"]) - each["answer_length"] :] for each in examples
            )
            batch.answers = [own[own != IGNORE].tolist() or None for own in answers]
        else:
            batch["labels"] = self._padded(
                [each["labels"] for each in examples], IGNORE, left=False
            )
            batch.step_targets = order.step_targets
        return batch

    def _padded(self, rows: list[Array], padding: int, *, left: bool) -> Array:
        width = max([1, *map(len, rows)])
        grid = np.full((self.rows or max(len(rows), 1), width), padding, np.int64)
        for line, row in zip(grid, rows, strict=False):
            line[slice(width - len(row), None) if left else slice(len(row))] = row
        return grid
