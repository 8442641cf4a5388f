"""Examples in bulk: what every task makes, and what a shard holds."""

from __future__ import annotations

from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, field
from typing import Any, TypeAlias

import numpy as np
import pyarrow as pa

from tokenloom.core.arrays import Array, Ragged, ranges, trues_before
from tokenloom.core.schema import Field, Schema

IGNORE = -100
"""The label of a token that carries no loss."""

Example: TypeAlias = dict[str, Any]
"""One example, as `store[i]` gives it."""
WITHIN_REPLY = 2
WEIGHTS = Field("weights", "list<item: float>", "token", 0.0, "weights")


def list_column(values: Array, like: Ragged) -> pa.Array:
    """Values that run beside the ids `like`, as a column."""
    return pa.ListArray.from_arrays(like.offsets.astype(np.int32), values)


def reply_marks(mask: Array, schema: Schema, spans: Callable[[Field], Sequence[Any]]) -> Array:
    """Where an example's replies are: 1 for a label, and `WITHIN_REPLY` for a span within one."""
    marks = mask.astype(np.uint8)
    for each in schema.at("span"):
        assert each.span is not None
        for span in reversed(spans(each)):
            start, end = span[each.span[0]], span[each.span[0]] + span[each.span[1]]
            if start >= 0 and marks[end : end + 1].any():
                marks[start:end] = np.where(marks[start:end], 1, WITHIN_REPLY)
    return marks


def ragged_of(lists: pa.Array) -> Ragged:
    """A column of lists of numbers. Single numbers are lists of one."""
    if not pa.types.is_list(lists.type):
        return Ragged(lists.to_numpy(zero_copy_only=False), np.arange(len(lists) + 1))
    values = lists.flatten().to_numpy(zero_copy_only=False)
    return Ragged.from_lengths(values, lists.value_lengths().to_numpy())


@dataclass(frozen=True)
class Segments:
    """The examples of a batch, or pieces of them, end to end.

    `beside_tokens` has a flat array for each field that runs beside the ids, and `apart` a list for
    each that has one value an example. The labels are in one or the other.
    """

    ids: Ragged
    beside_tokens: dict[str, Array]
    apart: dict[str, list[Any]] = field(default_factory=dict)


@dataclass(frozen=True)
class Examples:
    """A token has a label where `mask` is set: its own id, unless a field holds the labels.

    `mask` runs beside `ids.values`. `records` gives, for each example, the index of the record
    that it came from. `columns` has an Arrow array for each field.
    """

    ids: Ragged
    mask: Array
    records: Array
    columns: Mapping[str, pa.Array] = field(default_factory=dict)
    schema: Schema = field(default_factory=Schema)

    @classmethod
    def from_lists(
        cls, ids: Sequence[Sequence[int]], masks: Sequence[Sequence[int]], records: Sequence[int]
    ) -> Examples:
        mask = Ragged.from_lists(masks, bool).values
        return cls(Ragged.from_lists(ids), mask, np.array(records, np.int64))

    @classmethod
    def concatenate(cls, parts: Sequence[Examples]) -> Examples:
        parts = [part for part in parts if len(part)]
        if len(parts) < 2:
            return parts[0] if parts else cls.from_lists([], [], [])
        every = Schema(tuple(dict.fromkeys(each for part in parts for each in part.schema)))
        parts = [part.completed(every) for part in parts]
        names = parts[0].columns
        return cls(
            Ragged.concatenate([part.ids for part in parts]),
            np.concatenate([part.mask for part in parts]),
            np.concatenate([part.records for part in parts]),
            {name: pa.concat_arrays([part.columns[name] for part in parts]) for name in names},
            parts[0].schema,
        )

    def __len__(self) -> int:
        return len(self.ids)

    def completed(self, schema: Schema) -> Examples:
        """The same under a schema that may have more optional fields."""
        absent = (each for each in schema if each.is_optional and each.name not in self.columns)
        added = {each.name: list_column(each.where_absent(self.mask), self.ids) for each in absent}
        return Examples(self.ids, self.mask, self.records, {**self.columns, **added}, schema)

    @property
    def masks(self) -> Ragged:
        return Ragged(self.mask, self.ids.offsets)

    @property
    def targets(self) -> Array:
        """Each example's count of labels."""
        if self.schema.labels is None:
            return np.diff(trues_before(self.mask, self.ids.offsets))
        labels = ragged_of(self.columns[self.schema.labels.name])
        return Ragged(labels.values != IGNORE, labels.offsets).sums()

    @property
    def sizes(self) -> Array:
        """What must fit a row: the ids, or labels that stand apart if those are more."""
        if self.schema.labels_stand_apart:
            return np.maximum(self.ids.lengths, self.targets)
        return self.ids.lengths

    def replies(self, row: int) -> Array:
        return reply_marks(
            self.masks[row], self.schema, lambda f: self.columns[f.name][row].as_py()
        )

    def unlabel_first_tokens(self) -> None:
        """Nothing comes before an example's first token, so nothing can predict it."""
        if self.schema.labels is None:
            self.mask[self.ids.starts[self.ids.lengths > 0]] = False

    def keep(self, chosen: Array) -> Examples:
        rows = np.flatnonzero(chosen)
        columns = {name: column.take(rows) for name, column in self.columns.items()}
        ids, mask = self.ids.keep(chosen), self.masks.keep(chosen).values
        return Examples(ids, mask, self.records[rows], columns, self.schema)

    def take(self, rows: Array) -> Examples:
        return self.cut(rows, np.zeros_like(rows), self.ids.lengths[rows])

    def cut(self, rows: Array, starts: Array, lengths: Array) -> Examples:
        """`lengths` tokens from `starts` of each of `rows`, each field by its level."""
        tokens = ranges(self.ids.offsets[rows] + starts, lengths)
        ids = Ragged.from_lengths(self.ids.values[tokens], lengths)
        levels = {each.name: each for each in self.schema if each.level != "example"}
        columns = {}
        for name, column in self.columns.items():
            if name not in levels:
                columns[name] = column.take(rows)
            elif span := levels[name].span:
                columns[name] = _shifted(column.take(rows), span[0], starts)
            else:
                offsets, values = ids.offsets.astype(np.int32), column.flatten().take(tokens)
                columns[name] = pa.ListArray.from_arrays(offsets, values, column.type)
        pieces = Examples(ids, self.mask[tokens], self.records[rows], columns, self.schema)
        pieces.unlabel_first_tokens()
        return pieces


def _shifted(spans: pa.Array, key: str, starts: Array) -> pa.Array:
    if not starts.any():
        return spans
    rows = zip(spans.to_pylist(), starts.tolist(), strict=True)
    return pa.array(
        [[each | {key: each[key] - by} for each in own] for own, by in rows], spans.type
    )
