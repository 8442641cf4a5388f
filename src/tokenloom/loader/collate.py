"""From a planned batch to its arrays. Only here are tokens read, and only the rank's own."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass
from itertools import accumulate, pairwise
from typing import Any

import numpy as np

from tokenloom.arrays import Array, mask_of_spans, offsets_of
from tokenloom.examples import IGNORE
from tokenloom.loader.batch import Batch
from tokenloom.loader.lane import EXAMPLE, LENGTH, SHARD, STORE, TOKEN
from tokenloom.loader.plans import Batching
from tokenloom.loader.schedule import Order
from tokenloom.loader.transforms import Transforming
from tokenloom.store.store import Store


@dataclass(frozen=True)
class Collator:
    stores: Sequence[Store]
    batching: Batching
    batch_size: int
    seq_len: int | None
    transforming: Transforming | None

    def __call__(self, order: Order) -> Batch:
        table = np.concatenate([group.table for group in order.groups] or [np.empty((0, 6), int)])
        ids, labels = self._read(table)
        lengths, step_targets = table[:, LENGTH], order.step_targets
        columns: dict[str, list[Any]] = {}
        if self.transforming:
            epochs = [group.epoch for group in order.groups for _ in group.table]
            ids, labels, lengths, columns, changed = self.transforming.apply(
                table, epochs, ids, labels
            )

        if self.batching == "pack":
            pieces = [len(group.table) for group in order.groups]
            pieces += [0] * (self.batch_size - len(pieces))
        else:
            rows = self.batch_size if self.batching == "pad" else max(len(table), 1)
            pieces = [1] * len(table) + [0] * (rows - len(table))
        grid = _Grid(lengths, pieces, self.seq_len if self.batching == "pack" else None)

        # One block for all three: allocators keep one large block for reuse, where they would hand
        # three smaller ones back to the system and fault them in again for every batch.
        block = np.empty((3, *grid.shape), np.int64)
        pad_id = self.stores[0].manifest.tokenizer.pad_id
        batch = Batch(
            input_ids=grid.place(ids, pad_id, block[0]), labels=grid.place(labels, IGNORE, block[1])
        )
        if self.batching == "pack":
            batch.update(position_ids=grid.positions(block[2]), use_cache=False)
        else:
            batch["attention_mask"] = grid.place(np.ones(len(ids), bool), 0, block[2])
        for name, values in columns.items():
            batch[name] = self._column(name, values, grid, lengths)
        batch.examples = list(
            zip(table[:, STORE].tolist(), table[:, EXAMPLE].tolist(), strict=True)
        )
        batch.objective = self.stores[0].manifest.objective
        batch.sizes, batch.places = grid.sizes, grid.places
        batch.step_targets = None if self.transforming and changed else step_targets
        return batch

    def _read(self, table: Array) -> tuple[Array, Array]:
        """The pieces' ids and labels, end to end."""
        if not len(table):
            return np.empty(0, np.int32), np.empty(0, np.int32)
        tokens, bits, own = [], [], []
        shards = [store.shards for store in self.stores]
        for store, shard, start, length in table[:, [STORE, SHARD, TOKEN, LENGTH]].tolist():
            data = shards[store][shard]
            tokens.append(data.id_view[start : start + length])
            bits.append(data.bit_view[start >> 3 : (start + length + 7) >> 3])
            if data.labels is not None:
                own.append(data.labels[start : start + length])
        ids = np.frombuffer(b"".join(tokens), data.ids.dtype).astype(np.int32)
        if own:
            return ids, np.concatenate(own)

        # Whole bytes were read, so each piece's bits lie between a few of its neighbours'.
        lengths, lead = table[:, LENGTH], table[:, TOKEN] & 7
        unpacked = np.unpackbits(np.frombuffer(b"".join(bits), np.uint8), bitorder="little").view(
            bool
        )
        starts = offsets_of((lead + lengths + 7) & ~7)[:-1] + lead
        unpacked[starts] = False
        bounds = np.stack([starts, starts + lengths], axis=1).ravel()
        # The same as `np.where(labelled, ids, IGNORE)`, in a form that NumPy vectorises.
        labels = ids - IGNORE
        labels *= unpacked[mask_of_spans(bounds, len(unpacked))]
        labels += IGNORE
        return ids, labels

    def _column(self, name: str, values: list[Any], grid: _Grid, lengths: Array) -> Any:
        """A column that a transform added: beside the tokens, or with one entry an example."""
        assert self.transforming is not None
        sample = np.asarray(values[0] if values else self.transforming.sample[name])
        if sample.dtype.kind not in "biuf":
            return values
        arrays = [np.asarray(value) for value in values]
        if name in self.transforming.beside_tokens and [len(a) for a in arrays] == lengths.tolist():
            return grid.place(np.concatenate(arrays or [sample[:0]]), 0)
        rows = len(arrays) if self.batching == "pack" else grid.shape[0]
        shape = np.max([array.shape for array in arrays or [sample]], axis=0).astype(int)
        filled = [array.dtype for array in arrays if array.size] or [sample.dtype]
        column = np.zeros((rows, *shape), np.result_type(*set(filled)))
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

    def place(self, values: Array, padding: int, grid: Array | None = None) -> Array:
        grid = np.empty(self.shape + values.shape[1:], values.dtype) if grid is None else grid
        if values.size == grid.size:
            grid[...] = values.reshape(grid.shape)
            return grid
        for row, (start, stop) in zip(grid, self._spans, strict=True):
            row[: stop - start] = values[start:stop]
            row[stop - start :] = padding
        return grid
