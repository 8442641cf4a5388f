"""Records that repeat an earlier one, exactly or nearly.

Near duplicates are proposed by bands: two records that agree on a few bytes in a row of their
signatures are compared on all. The signatures lie on disk, and are read a band at a time.

A system prompt never makes two records alike. One that few records have can tell them apart,
since it may hold the very passage that is asked about.
"""

from __future__ import annotations

import tempfile
import weakref
from collections.abc import Iterator
from typing import NamedTuple

import numpy as np

from tokenloom.core.arrays import Array, repeats
from tokenloom.core.shuffling import scramble
from tokenloom.curation import minhash
from tokenloom.curation.passes import Mapper, Rows, Share
from tokenloom.curation.texts import Texts

LEAST_THRESHOLD = 0.5
_COLUMNS = minhash.PERMUTATIONS // 8
# From here on, bands of eight bytes propose nine in ten of the pairs at the threshold.
_WIDE_BANDS_FROM = 0.78
_COMMON_SHARE, _COMMON_COUNT = 0.01, 10


class Repeats(NamedTuple):
    """The records to remove, the earlier one that each repeats, and how alike the two are."""

    later: Array
    earlier: Array
    similarity: Array

    @classmethod
    def joined(cls, parts: list[Repeats]) -> Repeats:
        nothing = cls(np.empty(0, np.int64), np.empty(0, np.int64), np.empty(0))
        return cls(*map(np.concatenate, zip(nothing, *parts, strict=True)))


class ExactDuplicates:
    """A stage. Records are equal as they are for `build --dedupe`."""

    settings = "identities"

    def start(self, share: Share) -> Mapper:
        self._identities = [np.empty(0, np.uint64)]
        return _identify

    def add(self, rows: Rows) -> None:
        self._identities.append(rows["identities"])

    def among(self, chosen: Array) -> Repeats:
        records = np.flatnonzero(chosen)
        later, earlier = repeats(np.concatenate(self._identities)[records])
        return Repeats(records[later], records[earlier], np.ones(len(later)))


def _identify(texts: Texts) -> Rows:
    return {"identities": np.array([each.identity() for each in texts.records], np.uint64)}


class NearDuplicates:
    """A stage."""

    settings = "minhash", 1

    def start(self, share: Share) -> Mapper:
        self._own, self._with_settings = _Signatures(), _Signatures()
        self._has_words, self._settings = [np.empty(0, bool)], [np.empty(0, np.uint64)]
        return _sign

    def add(self, rows: Rows) -> None:
        self._has_words.append(rows["has_words"])
        self._settings.append(rows["settings"])
        self._own.add(rows["own"])
        self._with_settings.add(rows.get("with_settings", rows["own"]))

    def among(self, chosen: Array, threshold: float) -> Repeats:
        """Each that is like an earlier record which stays. So no chain of small edits is lost."""
        settings = np.concatenate(self._settings)
        is_rare = _is_rare(settings)
        records = np.flatnonzero(chosen & np.concatenate(self._has_words))
        is_match, found = np.zeros(len(chosen), bool), []
        # A band's first record may have hidden two others from each other, until it was removed.
        while len(records):
            later, earlier = self._proposed(records, threshold, len(chosen))
            alike = self._own.similarity(later, earlier)
            differ = np.flatnonzero((is_rare[later] | is_rare[earlier]) & (alike >= threshold))
            differ = differ[settings[later[differ]] != settings[earlier[differ]]]
            fuller = self._own.similarity(
                later[differ], earlier[differ], self._with_settings, is_rare
            )
            alike[differ] = np.minimum(alike[differ], fuller)
            close = np.flatnonzero((alike >= threshold) & ~is_match[later])
            close = close[list(_keeping_first(later[close], earlier[close]))]
            if not len(close):
                break
            found.append(Repeats(later[close], earlier[close], alike[close]))
            is_match[earlier[close]] = True
            records = np.setdiff1d(np.concatenate([later, earlier]), later[close])
        return Repeats.joined(found)

    def _proposed(self, records: Array, threshold: float, count: int) -> tuple[Array, Array]:
        """Each record that shares a band with an earlier one, and the first that has that band."""
        kind = np.uint64 if threshold >= _WIDE_BANDS_FROM else np.uint32
        pairs = np.empty(0, np.int64)
        for column in self._own.columns():
            for band in column[records].view(kind).reshape(len(records), -1).T:
                later, earlier = repeats(band)
                # Sorting is far faster here than NumPy's own union, which hashes.
                pairs = np.sort(np.concatenate([pairs, records[later] * count + records[earlier]]))
                pairs = pairs[np.diff(pairs, prepend=-1) > 0]
        return np.divmod(pairs, count)


def _sign(texts: Texts) -> Rows:
    words, (settings, numbers) = texts.by_record, texts.settings
    least = minhash.minima(words)
    # The order of a setting's words is left out of its hash, as it nearly is of its signature.
    hashes = scramble(settings.sums(), 0) * (settings.lengths > 0)
    rows = {
        "has_words": words.lengths > 0,
        "settings": hashes[numbers],
        "own": minhash.signatures(least),
    }
    if len(settings.values):
        fuller = np.minimum(least, minhash.minima(settings)[numbers])
        rows["with_settings"] = minhash.signatures(fuller)
    return rows


def _is_rare(settings: Array) -> Array:
    is_rare = np.zeros(len(settings), bool)
    stated = np.flatnonzero(settings)
    _, kinds, counts = np.unique(settings[stated], return_inverse=True, return_counts=True)
    is_rare[stated] = counts[kinds] < max(_COMMON_SHARE * len(settings), _COMMON_COUNT)
    return is_rare


def _keeping_first(later: Array, earlier: Array) -> Iterator[int]:
    """Of pairs that are in order: the first for each record whose match is not itself removed."""
    removed: set[int] = set()
    for number, (record, match) in enumerate(zip(map(int, later), map(int, earlier), strict=True)):
        if record not in removed and match not in removed:
            removed.add(record)
            yield number


class _Signatures:
    """Those of all the records, in a temporary file for each column of eight bytes."""

    def __init__(self) -> None:
        self._files = [tempfile.TemporaryFile() for _ in range(_COLUMNS)]  # noqa: SIM115
        for file in self._files:
            weakref.finalize(self, file.close)

    def add(self, signatures: Array) -> None:
        for file, column in zip(self._files, signatures.view(np.uint64).T, strict=True):
            file.write(column.tobytes())

    def columns(self) -> Iterator[Array]:
        for file in self._files:
            file.seek(0)
            yield np.frombuffer(file.read(), np.uint64)

    def similarity(
        self,
        some: Array,
        others: Array,
        fuller: _Signatures | None = None,
        where: Array | bool = False,
    ) -> Array:
        """Of each pair. `where` marks the records whose signatures are to be those of `fuller`."""
        agreeing = np.zeros(len(some), np.uint8)
        columns = self.columns() if len(some) else iter(())
        if fuller:
            columns = (
                np.where(where, *both[::-1])
                for both in zip(columns, fuller.columns(), strict=False)
            )
        for column in columns:
            same = column[some].view(np.uint8) == column[others].view(np.uint8)
            agreeing += np.bitwise_count(same.view(np.uint64))
        return minhash.similarity(agreeing)
