"""Which records a selection has removed, and why."""

from __future__ import annotations

from collections.abc import Sequence
from typing import Any

import numpy as np
import pyarrow as pa

from tokenloom.core.arrays import Array
from tokenloom.curation.duplicates import Repeats
from tokenloom.store.store import Store


class Removals:
    """Records are numbered within `store`, and start at the examples `firsts`."""

    def __init__(self, store: Store, firsts: Array) -> None:
        self._store, self._firsts = store, firsts
        self._reasons = ["kept"]
        self._verdicts = np.zeros(len(firsts), np.int8)
        self._leaks: tuple[Array, list[tuple[str, int]]] = np.empty(0, np.int64), []
        self._repeats: list[Repeats] = []

    @property
    def kept(self) -> Array:
        is_kept: Array = self._verdicts == 0
        return is_kept

    def remove(self, reason: str, records: Array) -> None:
        self._verdicts[records] = len(self._reasons)
        self._reasons.append(reason)

    def remove_leaks(self, records: Array, items: Array, places: Sequence[tuple[str, int]]) -> None:
        self.remove("overlap", records)
        self._leaks = records, [places[item] for item in items.tolist()]

    def remove_repeats(self, reason: str, found: Repeats) -> None:
        """A copy of a record that now goes too is put down to the one that stays."""
        self.remove(reason, found.later)
        order = found.later.argsort()
        for each in self._repeats:
            moved = np.flatnonzero(np.isin(each.earlier, found.later))
            rows = order[found.later.searchsorted(each.earlier[moved], sorter=order)]
            each.earlier[moved], each.similarity[moved] = (
                found.earlier[rows],
                found.similarity[rows],
            )
            self._verdicts[each.later[moved]] = len(self._reasons) - 1
        self._repeats.append(found)

    def counts(self) -> dict[str, Any]:
        kept, *removed = np.bincount(self._verdicts, minlength=len(self._reasons)).tolist()
        reasons = dict(zip(self._reasons[1:], removed, strict=True))
        return {"records": len(self._firsts), "kept": kept, "removed": reasons}

    def table(self) -> pa.Table:
        """A row for each, in order. A match is an item of the evaluation set, or a kept record."""
        records = np.flatnonzero(self._verdicts)
        names, owners, lines = self._store.places()
        files = np.array(names, object)
        match_files = np.full(len(records), None, object)
        match_lines, alike = np.zeros(len(records), np.int64), np.full(len(records), np.nan)
        if self._leaks[1]:
            rows = records.searchsorted(self._leaks[0])
            match_files[rows], match_lines[rows] = zip(*self._leaks[1], strict=True)
        for each in self._repeats:
            rows, matches = records.searchsorted(each.later), self._firsts[each.earlier]
            match_files[rows], match_lines[rows] = files[owners[matches]], lines[matches]
            alike[rows] = each.similarity.round(3)
        examples = self._firsts[records]
        return pa.table(
            {
                "example": examples,
                "file": pa.array(names, pa.string()).take(owners[examples]),
                "line": lines[examples].astype(np.int64),
                "reason": pa.array(self._reasons).take(self._verdicts[records]),
                "match_file": pa.array(match_files, pa.string()),
                "match_line": pa.array(match_lines, mask=match_lines == 0),
                "similarity": pa.array(alike, mask=np.isnan(alike)),
            }
        )
