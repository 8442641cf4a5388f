"""The corrections that a person has accepted, in a file beside the store.

They follow the data. Each time that the file is read, a correction is looked for in the store as
it now is. One that has been taken in, or has no place there, is retired, and is kept in the file.
"""

from __future__ import annotations

import os
from collections import defaultdict
from collections.abc import Iterable, Iterator, Sequence
from contextlib import AbstractContextManager
from functools import cached_property
from pathlib import Path
from weakref import WeakKeyDictionary

import numpy as np
from msgspec.structs import replace

from tokenloom.building.source_files import find_source
from tokenloom.core.arrays import Array
from tokenloom.explorer.commands import beside
from tokenloom.explorer.queries.examples import examples_of_record
from tokenloom.explorer.subject import Subject
from tokenloom.store.files import write_whole
from tokenloom.store.locks import locked
from tokenloom.tasks.tagging.corrections import Correction, Corrections, wording_of
from tokenloom.tasks.tagging.explorer.sentences import sentence_of
from tokenloom.tasks.tagging.records import Sentence
from tokenloom.tasks.tagging.tags import OUTSIDE, split_tag

_READING = "task", "columns", "labels", "tag_scheme", "encoding", "sheet"
_ledgers: WeakKeyDictionary[Subject, Ledger] = WeakKeyDictionary()


def ledger_of(subject: Subject) -> Ledger:
    """As its file now is."""
    if subject not in _ledgers:
        _ledgers[subject] = Ledger(subject)
    return _ledgers[subject].refreshed()


class Ledger:
    """Examples go by their numbers in the subject's store, which may be a view."""

    def __init__(self, subject: Subject) -> None:
        self._numbers, self._store = subject.store.numbers, subject.store.whole
        self.path = _file_of(beside(self._store))
        self._of_run = _file_of(subject.run.path.resolve()) if subject.found_run else None
        self._read_from: object = "nothing"
        self._pending: dict[int, dict[int, Correction]] = {}
        """By the first example of their sentence in the whole store, and their word."""
        self.retired: list[Correction] = []
        self._adopted: list[str] = []

    def __len__(self) -> int:
        return sum(map(len, self._pending.values()))

    def corrected(self) -> list[int]:
        """The first example of each sentence that has corrections."""
        return list(map(int, np.flatnonzero(np.isin(self._numbers, list(self._pending)))))

    def corrections_of(self, number: int) -> dict[int, Correction]:
        """Those of an example's sentence, by their word."""
        return self._pending.get(self._first(self._numbers[number]), {})

    def sentence(self, number: int) -> Sentence:
        """An example's sentence, with its corrections."""
        stored = sentence_of(self._store, self._numbers[number])
        own = self.corrections_of(number)
        return replace(
            stored, tags=[own[n].new if n in own else t for n, t in enumerate(stored.tags)]
        )

    def retag(self, number: int, tags: Sequence[str] | None) -> None:
        """Give an example's sentence these tags, or with None, its own again."""
        first = self._first(self._numbers[number])
        stored = sentence_of(self._store, first)
        changes = enumerate(zip(stored.tags, tags or stored.tags, strict=True))
        made = {
            n: self._correction(first, stored, n, new) for n, (old, new) in changes if old != new
        }

        def is_taken_back(earlier: Correction) -> bool:
            """Its word is to have its old tag again, with which it would return."""
            now = made.get(earlier.word)
            return now is not None and now.new == earlier.old and earlier.is_meant_for(stored.words)

        with self._lock():
            self.refreshed()
            self._pending = {n: own for n, own in (self._pending | {first: made}).items() if own}
            self.retired = [each for each in self.retired if not is_taken_back(each)]
            self._write()

    def save(self) -> None:
        """Write the file for the store as it now is, so that `convert` applies just what is due."""
        with self._lock():
            if self.refreshed()._pending or self.path.exists():
                self._write()

    def refreshed(self) -> Ledger:
        data = self.path.read_bytes() if self.path.exists() else None
        if data == self._read_from:
            return self
        stated = Corrections(corrections=[]) if data is None else Corrections.read(self.path)
        listed = [(each, stated.ignored_types) for each in (*stated.retired, *stated.corrections)]
        self._adopted = list(stated.adopted)
        if self._of_run and self._of_run.exists() and self._of_run.name not in self._adopted:
            released = Corrections.read(self._of_run)
            listed[:0] = [(each, released.ignored_types) for each in released.corrections]
            self._adopted.append(self._of_run.name)
        self._place(listed)
        self._read_from = data
        return self

    def _place(self, listed: Iterable[tuple[Correction, list[str]]]) -> None:
        """Of two for one word, the later holds. The types are those that its run had read as O."""
        pending: dict[int, dict[int, Correction]] = defaultdict(dict)
        retired = []
        for each, ignored in listed:
            for first in self._candidates(each):
                stored = sentence_of(self._store, first)
                if not each.is_meant_for(stored.words):
                    continue
                tag = stored.tags[each.word]
                as_read = OUTSIDE if split_tag(tag)[1] in ignored else tag
                if each.old in (tag, as_read) and tag != each.new:
                    pending[first][each.word] = self._correction(first, stored, each.word, each.new)
                    break
            else:
                retired.append(each)
        self._pending, self.retired = dict(pending), list(dict.fromkeys(retired))

    def _candidates(self, correction: Correction) -> Iterator[int]:
        """The sentences that it may be meant for, likeliest first."""
        (files, owners, lines), hashes = self._places, self._hashes
        is_same = hashes == np.uint64(int(correction.sentence or "0", 16))
        if correction.is_unique and len(same := self._firsts(is_same)) == 1:
            yield from same
        if correction.file in files:
            yield from self._firsts(
                (lines == correction.line) & (owners == files.index(correction.file))
            )
        elif correction.sentence or len(files) == 1:  # Its file has been renamed.
            yield from self._firsts(
                (lines == correction.line) & (is_same | (not correction.sentence))
            )

    def _correction(self, first: int, stored: Sentence, word: int, new: str) -> Correction:
        (files, owners, lines), digest = self._places, self._hashes[first]
        copies = np.count_nonzero(self._hashes == digest)
        is_unique = copies == len(examples_of_record(self._store, first))
        place = files[owners[first]], int(lines[first]), word
        change = stored.words[word], stored.tags[word], new
        known_by = f"{digest:016x}", bool(is_unique), wording_of(stored.words)
        return Correction(*place, *change, *known_by)

    def _write(self) -> None:
        options = self._store.manifest.options
        found = {name: find_source(self._store, name) for name in self._store.manifest.sources}
        whole = Corrections(
            sources={name: _absolute(path) if path else name for name, path in found.items()},
            options={name: options[name] for name in _READING if options.get(name) is not None},
            corrections=[c for _, own in sorted(self._pending.items()) for c in own.values()],
            retired=self.retired,
            adopted=self._adopted,
        )
        self._read_from = "nothing"  # If this fails, what is held here is not what the file says.
        write_whole(self.path, data := whole.encode())
        self._read_from = data

    def _lock(self) -> AbstractContextManager[bool]:
        return locked(self.path.with_name(f".{self.path.name}.lock"))

    def _first(self, number: int) -> int:
        return examples_of_record(self._store, int(number))[0]

    def _firsts(self, chosen: Array) -> list[int]:
        return list(dict.fromkeys(map(self._first, np.flatnonzero(chosen))))

    @cached_property
    def _places(self) -> tuple[list[str], Array, Array]:
        return self._store.places()

    @cached_property
    def _hashes(self) -> Array:
        return self._store.hashes


def _file_of(path: Path) -> Path:
    return path.with_name(f"{path.name}.corrections.json")


def _absolute(name: str) -> str:
    return os.path.abspath(name) if os.path.exists(name) else name
