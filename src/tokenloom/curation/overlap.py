"""Records that share a run of words with the questions of an evaluation set."""

from __future__ import annotations

import dataclasses
from collections.abc import Iterator
from dataclasses import dataclass
from functools import cached_property, partial
from typing import Any

import msgspec
import numpy as np
from xxhash import xxh3_64_intdigest

from tokenloom.building.workers import SharedValue
from tokenloom.core.arrays import Array, Ragged, offsets_of, ranges
from tokenloom.core.errors import Finding, UsageError, plural, quote
from tokenloom.core.log import Log
from tokenloom.core.options import Options
from tokenloom.core.records import DISTINCTIVE_WORDS, Record
from tokenloom.core.spec import TaskSpec
from tokenloom.curation.evaluation import as_asked, items_in, questions_of, streams_of
from tokenloom.curation.passes import Mapper, Rows, Share
from tokenloom.curation.texts import Texts
from tokenloom.curation.words import Runs, stretches_of, words_of
from tokenloom.reading.sources import Source
from tokenloom.store.files import checksum

NGRAM = 13
NONE = -1
_BLOCK = 1 << 16
_BROAD_SHARE, _BROAD_COUNT = 0.01, 20


@dataclass(frozen=True)
class _Index:
    """Hashes in order, each with the number of the first item of the evaluation set to have it.

    They are of runs of words, which have one of `lengths`, and of whole records if `has_wholes`.
    """

    hashes: Array
    items: Array
    lengths: list[int]
    has_wholes: bool

    def as_files(self) -> dict[str, bytes]:
        about = msgspec.json.encode([self.lengths, self.has_wholes])
        return {"hashes": self.hashes.tobytes(), "items": self.items.tobytes(), "about": about}

    @classmethod
    def from_files(cls, files: Any) -> _Index:
        hashes, items = (
            np.frombuffer(files["hashes"], np.uint64),
            np.frombuffer(files["items"], "i8"),
        )
        return cls(hashes, items, *msgspec.json.decode(files["about"]))

    def matches(self, texts: Texts) -> Array:
        """For each record: the item that it shares most with, or `NONE`."""
        best = np.full(len(texts.records), NONE)
        if self.lengths:
            settings, numbers = texts.settings
            best = _commonest(*self._shared(settings), len(settings))[numbers]
            rows, items = self._shared(texts.by_text)
            own = _commonest(texts.record_of(rows), items, len(best))
            best = np.where(own == NONE, best, own)
        for key in (_hash_of, _question_key) if self.has_wholes else ():
            records, items = self._look_up(np.array(list(map(key, texts.records)), np.uint64))
            best[records] = items
        return best

    def _shared(self, words: Ragged) -> tuple[Array, Array]:
        """For each run that an item has too: its row, and that item."""
        found = [(np.empty(0, np.int64), np.empty(0, np.int64))]
        for first, rows in stretches_of(words, _BLOCK):
            runs = Runs(rows.values)
            for length in self.lengths:
                starts, items = self._look_up(runs.of_length(length))
                after = rows.offsets.searchsorted(starts, "right")
                is_whole = starts + length <= rows.offsets[after]
                found.append((first + after[is_whole] - 1, items[is_whole]))
        every_row, every_item = zip(*found, strict=True)
        return np.concatenate(every_row), np.concatenate(every_item)

    def _look_up(self, hashes: Array) -> tuple[Array, Array]:
        """The places of those that it has, and their items."""
        seen, shift = self._sieve
        places = np.flatnonzero(seen.take((hashes >> shift).view(np.int64)))
        rows = self.hashes.searchsorted(hashes[places]).clip(max=len(self.hashes) - 1)
        is_there = self.hashes[rows] == hashes[places]
        return places[is_there], self.items[rows[is_there]]

    @cached_property
    def _sieve(self) -> tuple[Array, np.uint64]:
        """Which high bits its hashes have. That rules out most, far sooner than a search."""
        bits = min(len(self.hashes).bit_length() + 5, 26)
        seen, shift = np.zeros(1 << bits, bool), np.uint64(64 - bits)
        seen[self.hashes >> shift] = True
        return seen, shift


class EvaluationSet:
    """Its records are its *items*. It is also a stage, which finds each record's match among them.

    Attributes:
        places: The file and line of each item.
        findings: About what could not be read.
    """

    def __init__(self, source: Source, options: Options, ngram: int | None) -> None:
        ngram = NGRAM if ngram is None else ngram
        if not isinstance(ngram, int | np.integer) or ngram < 1:
            raise UsageError(f"ngram is a number of words, so it cannot be {quote(ngram)}.")
        self.ngram = int(ngram)
        self._tasks: set[str] = set()
        self.places: list[tuple[str, int]] = []
        self.findings: list[Finding] = []
        parts = []
        for records in self._read(source, options):
            hashes, items, lengths = _hashes_of(records, self.ngram)
            parts.append((hashes, items + len(self.places), np.unique(lengths)))
            self.places += [(record.file, record.line) for record in records]
        hashes, items, lengths = map(np.concatenate, zip(*parts, strict=True))
        hashes, firsts = np.unique(hashes, return_index=True)
        has_wholes, lengths = 0 in lengths, np.setdiff1d(lengths, [0]).tolist()
        self._index = _Index(hashes, items[firsts], lengths, has_wholes)

    def _read(self, source: Source, options: Options) -> Iterator[list[Record]]:
        for stream in streams_of(source, options):
            self._tasks.add(stream.task)
            for chunk in stream.chunks:
                yield items_in(chunk, stream.decoder, options, log := Log(chunk.file))
                errors = (each for each in log.findings if each.level == "error")
                self.findings += [dataclasses.replace(each, level="warning") for each in errors]

    def restrict_to(self, spec: TaskSpec) -> None:
        """Look only for what that task's records can share. Raises `UsageError` if nothing."""
        if spec.words_in is None:
            self._index = dataclasses.replace(self._index, lengths=[])
        if not (self._index.lengths or spec.name in self._tasks):
            held = " and ".join(sorted(self._tasks))
            raise UsageError(
                f"The evaluation set holds {held} records, and the data {spec.name}. They "
                "have no words to compare, so no overlap could be found."
            )

    @property
    def settings(self) -> Any:
        return "overlap", 1, list(map(checksum, self._index.as_files().values()))

    def start(self, share: Share) -> Mapper:
        self._matches = [np.empty(0, np.int64)]
        files = share(self._index.as_files())
        return partial(_match, SharedValue(repr(self.settings), _Index.from_files, files))

    def add(self, rows: Rows) -> None:
        self._matches.append(rows["matches"])

    @property
    def matches(self) -> Array:
        """For each record: the number of its item, or `NONE`."""
        return np.concatenate(self._matches)

    def broad_matches(self) -> Iterator[Finding]:
        matches = self.matches
        items, counts = np.unique(matches[matches != NONE], return_counts=True)
        is_broad = counts >= max(_BROAD_SHARE * len(matches), _BROAD_COUNT)
        for item, count in zip(items[is_broad].tolist(), counts[is_broad].tolist(), strict=True):
            message = (
                f"this item of the evaluation set matches {plural(count, 'record')}\n"
                "It may be very short, or have an instruction that the data has too. If so, take "
                "that out of the evaluation set, or raise --ngram."
            )
            file, line = self.places[item]
            yield Finding("warning", "broad-overlap", file, line, message)


def _match(index: SharedValue[_Index], texts: Texts) -> Rows:
    return {"matches": index.get().matches(texts)}


def _hashes_of(records: list[Record], ngram: int) -> tuple[Array, Array, Array]:
    """Each hash that stands for an item, that item, and the words in it: 0 for a whole record."""
    asked = list(map(questions_of, records))
    turns = words_of([turn for own in asked for turn in own])
    owners = np.repeat(np.arange(len(records)), list(map(len, asked)))
    spoken = Ragged(turns.lengths > 0, offsets_of(list(map(len, asked)))).sums()
    least = np.where(spoken[owners] > 1, min(DISTINCTIVE_WORDS, ngram), 1)
    telling = np.flatnonzero(turns.lengths >= least)
    lengths = np.minimum(turns.lengths[telling], ngram)
    counts = turns.lengths[telling] - lengths + 1
    lengths = np.repeat(lengths, counts)
    runs = Runs(turns.values).at(ranges(turns.starts[telling], counts), lengths)
    others = np.setdiff1d(np.arange(len(records)), owners[telling])
    wholes = np.array([_question_key(records[number]) for number in others], np.uint64)
    return (
        np.concatenate([runs, wholes]),
        np.concatenate([np.repeat(owners[telling], counts), others]),
        np.concatenate([lengths, np.zeros_like(others)]),
    )


def _hash_of(record: Record) -> int:
    return record.hash()


def _question_key(record: Record) -> int:
    """Of all that it asks, whatever the case and spacing. If that is nothing, of the record."""
    asked = " ".join(as_asked(record).casefold().split())
    return xxh3_64_intdigest(asked.encode(errors="surrogatepass")) if asked else record.hash()


def _commonest(rows: Array, items: Array, count: int) -> Array:
    """For each of `count` rows: the item that it has most often, and of those the first."""
    width = items.max(initial=0) + 1
    pairs, times = np.unique(rows * width + items, return_counts=True)
    rows, items = np.divmod(pairs[np.argsort(-times, kind="stable")], width)
    matched, firsts = np.unique(rows, return_index=True)
    best = np.full(count, NONE)
    best[matched] = items[firsts]
    return best
