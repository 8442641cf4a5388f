"""Examples in bulk: what every task makes, and what a shard holds."""

from __future__ import annotations

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from typing import Any, Literal

import numpy as np
import pyarrow as pa

from tokenloom.arrays import Array, Ragged, ranges, trues_before

IGNORE = -100
"""The label of a token that carries no loss."""

Objective = Literal["next-token", "same-token", "seq2seq"]
"""Where a label is predicted: at the token before, at its own, or by a separate decoder."""

SLOT = 2


def with_slots(mask: Array, clips: Sequence[Mapping[str, Any]]) -> Array:
    """Where the replies are: 1 for a label, and `SLOT` for audio within a reply, which has none."""
    replies = mask.astype(np.uint8)
    for clip in reversed(clips):
        if replies[(end := clip["first_slot"] + clip["slots"]) : end + 1].any():
            replies[clip["first_slot"] : end] = SLOT
    return replies


@dataclass(frozen=True)
class Examples:
    """A token has a label where `mask` is set: its own id, unless there is a column of `labels`.

    `mask` runs beside `ids.values`. `records` gives, for each example, the index of the record
    that it came from. `columns` are side columns, with one value an example.
    """

    ids: Ragged
    mask: Array
    records: Array
    columns: Mapping[str, pa.Array] = field(default_factory=dict)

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
        names = parts[0].columns
        return cls(
            Ragged.concatenate([part.ids for part in parts]),
            np.concatenate([part.mask for part in parts]),
            np.concatenate([part.records for part in parts]),
            {name: pa.concat_arrays([part.columns[name] for part in parts]) for name in names},
        )

    def __len__(self) -> int:
        return len(self.ids)

    @property
    def masks(self) -> Ragged:
        return Ragged(self.mask, self.ids.offsets)

    @property
    def targets(self) -> Array:
        """Each example's count of labels."""
        if (labels := self.columns.get("labels")) is None:
            return np.diff(trues_before(self.mask, self.ids.offsets))
        return Ragged.from_lengths(
            labels.flatten().to_numpy() != IGNORE, labels.value_lengths().to_numpy()
        ).sums()

    @property
    def sizes(self) -> Array:
        """What must fit a row: the ids, or a decoder's labels if those are more."""
        return (
            np.maximum(self.ids.lengths, self.targets)
            if "labels" in self.columns
            else self.ids.lengths
        )

    def replies(self, row: int) -> Array:
        clips = self.columns["clips"][row].as_py() if "clips" in self.columns else []
        return with_slots(self.masks[row], clips)

    def unlabel_first_tokens(self) -> None:
        """Nothing comes before an example's first token, so nothing can predict it."""
        if "labels" not in self.columns:
            self.mask[self.ids.starts[self.ids.lengths > 0]] = False

    def keep(self, chosen: Array) -> Examples:
        rows = np.flatnonzero(chosen)
        columns = {name: column.take(rows) for name, column in self.columns.items()}
        return Examples(
            self.ids.keep(chosen), self.masks.keep(chosen).values, self.records[rows], columns
        )

    def take(self, rows: Array) -> Examples:
        return self.cut(rows, np.zeros_like(rows), self.ids.lengths[rows])

    def cut(self, rows: Array, starts: Array, lengths: Array) -> Examples:
        """`lengths` tokens from `starts` of each of `rows`."""
        tokens = ranges(self.ids.offsets[rows] + starts, lengths)
        ids = Ragged.from_lengths(self.ids.values[tokens], lengths)
        columns = {name: column.take(rows) for name, column in self.columns.items()}
        pieces = Examples(ids, self.mask[tokens], self.records[rows], columns)
        pieces.unlabel_first_tokens()
        return pieces
