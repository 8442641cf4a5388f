"""Examples by their numbers, across a store's shards and through a view's choice of them."""

from __future__ import annotations

import operator
from bisect import bisect_right
from collections.abc import Iterator, Sequence
from functools import cached_property
from typing import Any, SupportsIndex

import numpy as np
import pyarrow as pa

from tokenloom.core.arrays import Array, Ragged, offsets_of
from tokenloom.core.examples import Examples, reply_marks
from tokenloom.core.kept import META
from tokenloom.core.schema import Schema
from tokenloom.store.opening import LocalFiles, RemoteFiles, VerifyingFiles, release
from tokenloom.store.shard import ShardData, to_arrow


class ExampleAccess:
    """The half of `Store` that reads arrays."""

    def __init__(self, files: LocalFiles | VerifyingFiles | RemoteFiles) -> None:
        self._files = files
        self.manifest, self.shards = files.manifest, files.shards
        self.schema = Schema(tuple(self.manifest.fields or ()))
        """What each example has beside its ids."""
        self._entries = self.manifest.written_shards
        self._firsts = offsets_of([shard.examples for shard in self._entries])
        self._rows: Array | None = None
        """In a view: the numbers of its examples in the whole store."""

    def __len__(self) -> int:
        return int(self._firsts[-1]) if self._rows is None else len(self._rows)

    @property
    def numbers(self) -> Array:
        """Each example's number in the whole store."""
        return np.arange(len(self)) if self._rows is None else self._rows

    @property
    def lines(self) -> Array:
        """The line of each example's record."""
        return self._column("lines")

    @property
    def lengths(self) -> Array:
        """Each example's count of tokens."""
        return self._column("lengths")

    @property
    def targets(self) -> Array:
        """Each example's count of labels."""
        return self._column("targets")

    @property
    def hashes(self) -> Array:
        """The hash of each example's record."""
        return self._column("hashes")

    @property
    def group_offsets(self) -> Array:
        """Where each record's examples start, and then the count of all examples."""
        lines = self.lines
        opens = np.ones(len(lines) + 1, bool)
        opens[1:-1] = lines[1:] != lines[:-1]
        firsts = self._sources[1]
        opens[firsts if self._rows is None else self._rows.searchsorted(firsts)] = True
        return np.flatnonzero(opens)

    @property
    def shard_starts(self) -> Array:
        """The number of the first example in each shard, and then the count of all."""
        return self._firsts if self._rows is None else self._rows.searchsorted(self._firsts)

    def places(self) -> tuple[list[str], Array, Array]:
        """The source files, and for each example, the number of its file and its line."""
        names, firsts = self._sources
        numbers = {file: number for number, file in enumerate(dict.fromkeys(names))}
        owners = np.repeat(np.array([numbers[name] for name in names], np.int32), np.diff(firsts))
        return (
            list(numbers),
            owners if self._rows is None else owners[self._rows],
            self.lines,
        )

    def record_key(self, index: SupportsIndex) -> tuple[int, int]:
        """What the examples of one record have in common, and those of no other."""
        number, row = self._locate_one(index)
        return self._run_of(number, row), int(self.shards[number].lines[row])

    def beside(self, index: int) -> range:
        """The examples to show with one: all of its record's if that has sides, or else itself."""
        if not self.schema.with_role("side"):
            return range(index, index + 1)
        after = (offsets := self.group_offsets).searchsorted(index, "right")
        return range(offsets[after - 1], offsets[after])

    def ids_of(self, index: SupportsIndex) -> Array:
        """An example's ids, in the shard's own type and with no copy."""
        shard, row = self.locate(index)
        return shard.ids[shard.offsets[row] : shard.offsets[row + 1]]

    def replies(self, index: SupportsIndex) -> Array:
        """Where an example's replies are, read without its tokens."""
        number, row = self._locate_one(index)
        shard = self.shards[number]
        return reply_marks(shard.mask(row), self.schema, lambda field: shard.spans(field.name, row))

    def clips(self, index: SupportsIndex) -> list[dict[str, Any]]:
        """An example's spans of media, read without its tokens."""
        shard, row = self.locate(index)
        return [span for field in self.schema.at("span") for span in shard.spans(field.name, row)]

    def column(self, name: str) -> pa.ChunkedArray:
        """A field's values, for all examples."""
        if any(each.name == name and each.is_optional for each in self.schema):
            return pa.chunked_array([examples.columns[name] for examples in self.by_shard()])
        whole = pa.chunked_array([shard.columns[name] for shard in self.shards] or [pa.nulls(0)])
        return whole if self._rows is None else whole.take(self._rows)

    def kept_texts(self, name: str) -> pa.ChunkedArray:
        """A kept column as it is stored."""
        parts = [shard.members(META)[name] for shard in self.shards]
        whole = pa.chunked_array(parts, pa.string())
        return whole if self._rows is None else whole.take(to_arrow(self._rows))

    def by_shard(self) -> Iterator[Examples]:
        """All examples in order, as arrays, one shard at a time. `records` holds their lines."""
        for shard, first, last in zip(self.shards, self._firsts, self._firsts[1:], strict=False):
            mask = np.unpackbits(shard.bits, count=len(shard.ids), bitorder="little").view(bool)
            ids = Ragged(shard.ids, shard.offsets.astype(np.int64))
            examples = Examples(ids, mask, shard.lines.astype(np.int64), shard.columns).completed(
                self.schema
            )
            if self._rows is not None:
                examples = examples.take(
                    self._rows[slice(*self._rows.searchsorted([first, last]))] - first
                )
            yield examples

    def token_places(self, examples: Array) -> tuple[Array, Array]:
        """The shard of each example, and the place of its first token there."""
        numbers, rows = self._locate(examples)
        places = np.empty(len(rows), np.int64)
        order = numbers.argsort(kind="stable")
        for own in np.split(order, np.flatnonzero(np.diff(numbers[order])) + 1):
            places[own] = self.shards[numbers[own[0]]].offsets[rows[own]]
        return numbers, places

    def locate(self, index: SupportsIndex) -> tuple[ShardData, int]:
        """An example's shard, and its row there."""
        number, row = self._locate_one(index)
        return self.shards[number], row

    def release(self, shards: Sequence[int]) -> None:
        """Close those of these shards that were opened on demand. They open again when used."""
        release(self.shards[number] for number in shards)

    @cached_property
    def _sources(self) -> tuple[list[str], Array]:
        """The file of each run of examples, and where the runs start. A shard has one or more."""
        runs = [run for shard in self._entries for run in shard.sources if run[1]]
        return [name for name, _ in runs], offsets_of([count for _, count in runs])

    def _run_of(self, shard: int, row: int) -> int:
        return int(self._sources[1].searchsorted(self._firsts[shard] + row, "right")) - 1

    def _locate(self, examples: Array) -> tuple[Array, Array]:
        """The shard of each example, and its row there."""
        rows = examples if self._rows is None else self._rows[examples]
        numbers = self._firsts.searchsorted(rows, "right") - 1
        return numbers, rows - self._firsts[numbers]

    def _locate_one(self, index: SupportsIndex) -> tuple[int, int]:
        if not -len(self) <= (place := operator.index(index)) < len(self):
            raise IndexError(f"There is no example {place}: the store has {len(self):,}.")
        place = place % len(self) if self._rows is None else int(self._rows[place])
        number = bisect_right(self._firsts, place) - 1
        return number, place - int(self._firsts[number])

    def _column(self, name: str) -> Array:
        self._files.load_indexes(self.shards)
        parts = [getattr(shard, name) for shard in self.shards] or [np.empty(0, np.uint32)]
        whole: Array = np.concatenate(parts)
        return whole if self._rows is None else whole[self._rows]
