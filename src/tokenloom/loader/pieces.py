"""Reading pieces of examples from their shards."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property
from typing import Any

import numpy as np

from tokenloom.core.arrays import Array, Ragged, mask_of_spans, offsets_of
from tokenloom.core.examples import IGNORE, Segments
from tokenloom.core.schema import Field
from tokenloom.core.shuffling import key_of, scramble
from tokenloom.store.shard import ShardData
from tokenloom.store.store import Store

STORE, EXAMPLE, START, LENGTH, SHARD, TOKEN = COLUMNS = range(6)
"""The columns of a table with a line for each piece.

The store's number, the example's, the piece's place in it, and where its tokens lie.
"""


@dataclass(frozen=True)
class PieceReader:
    """`stores` are all of a loader's, by their numbers."""

    stores: Sequence[Store]

    @cached_property
    def fields(self) -> dict[str, Field]:
        """Those that batches have, by their keys there."""
        every = (each for store in self.stores for each in store.schema)
        return {_key(each): each for each in every if each.is_in_batches}

    def __call__(self, table: Array) -> Segments:
        shards = [store.shards for store in self.stores]
        places = [
            (shards[store][shard], start, start + length)
            for store, shard, start, length in table[:, [STORE, SHARD, TOKEN, LENGTH]].tolist()
        ]
        tokens = b"".join([shard.id_view[start:stop] for shard, start, stop in places])
        ids = np.frombuffer(tokens, places[0][0].ids.dtype if places else np.int32).astype(np.int32)
        segments = Segments(Ragged.from_lengths(ids, table[:, LENGTH]), {})
        if "labels" not in self.fields:
            segments.beside_tokens["labels"] = _own_labels(ids, table, places)
        for key, each in self.fields.items():
            if each.role == "weights":
                labelled = segments.beside_tokens["labels"] != IGNORE
                segments.beside_tokens[key] = _beside_tokens(each, places, 1) * labelled
            elif each.level == "token":
                segments.beside_tokens[key] = _beside_tokens(each, places, each.padding)
            else:
                segments.apart[key] = [
                    self._value(each, *pair) for pair in table[:, [STORE, EXAMPLE]].tolist()
                ]
        return segments

    def keys(self, table: Array, seed: int, epochs: Sequence[int]) -> Array:
        """A random key for each piece, from the seed, its epoch and its record alone."""
        places = (
            self.stores[store].locate(example)
            for store, example in table[:, [STORE, EXAMPLE]].tolist()
        )
        records = np.array(
            [(shard.hashes[row], shard.lines[row]) for shard, row in places], np.uint64
        )
        keys = np.full(len(table), key_of("objective", seed), np.uint64)
        for part in np.array(epochs), *records.reshape(-1, 2).T, table[:, START]:
            keys = scramble(part, keys)
        return keys

    def _value(self, field: Field, store: int, example: int) -> Any:
        shard, row = self.stores[store].locate(example)
        value = shard.columns[field.name][row].as_py() if field.name in shard.columns else None
        if value is None:
            return [] if field.is_list else field.padding
        return value


def _key(field: Field) -> str:
    return "labels" if field.role == "labels" else field.name


def _beside_tokens(field: Field, places: list[tuple[ShardData, int, int]], absent: Any) -> Array:
    """A shard may lack the field, as another store's does in a mixture."""
    parts = [
        shard.flat(field.name)[start:stop]
        if field.name in shard.columns
        else np.full(stop - start, absent)
        for shard, start, stop in places
    ]
    return np.concatenate(parts or [np.empty(0)]).astype(field.batch_type, copy=False)


def _own_labels(ids: Array, table: Array, places: list[tuple[ShardData, int, int]]) -> Array:
    """Each token's own id where its bit is set, but never a piece's first."""
    bits = b"".join([shard.bit_view[start >> 3 : (stop + 7) >> 3] for shard, start, stop in places])
    unpacked = np.unpackbits(np.frombuffer(bits, np.uint8), bitorder="little").view(bool)
    # Whole bytes were read, so each piece's bits lie between a few of its neighbours'.
    lengths, lead = table[:, LENGTH], table[:, TOKEN] & 7
    starts = offsets_of((lead + lengths + 7) & ~7)[:-1] + lead
    unpacked[starts] = False
    bounds = np.stack([starts, starts + lengths], axis=1).ravel()
    # The same as `np.where(labelled, ids, IGNORE)`, in a form that NumPy vectorises.
    labels = ids - IGNORE
    labels *= unpacked[mask_of_spans(bounds, len(unpacked))]
    labels += IGNORE
    return labels
