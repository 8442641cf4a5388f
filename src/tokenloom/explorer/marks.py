"""The records that a person has marked "drop" or "right", in a file beside the store."""

from __future__ import annotations

from collections import defaultdict
from functools import cached_property
from typing import Literal

import msgspec
import numpy as np
from xxhash import xxh3_64_hexdigest

from tokenloom.core.arrays import Array
from tokenloom.core.errors import UsageError
from tokenloom.explorer.commands import beside
from tokenloom.explorer.queries.examples import examples_of_record
from tokenloom.store.files import write_whole
from tokenloom.store.locks import locked
from tokenloom.store.store import Store

Verdict = Literal["drop", "right"]


class Mark(msgspec.Struct, frozen=True):
    """It holds while a record with that hash is at that line, though its file be renamed."""

    file: str
    line: int
    hash: str
    verdict: Verdict


class _MarksFile(msgspec.Struct, kw_only=True):
    format: Literal["tokenloom-marks"] = "tokenloom-marks"
    version: Literal[1] = 1
    marks: list[Mark]


class Marks:
    """A store, its views and all their runs have the same marks. This reads them once."""

    def __init__(self, store: Store) -> None:
        self._store, named = store, beside(store)
        self.path = named.with_name(f"{named.name}.marks.json")

    @cached_property
    def examples(self) -> dict[Mark, list[int]]:
        """Each mark, latest first, with its record's examples. It has none if that is gone."""
        return self._placed(self._read()[::-1])

    def numbers(self, verdict: Verdict) -> list[int]:
        marked = (own for mark, own in self.examples.items() if mark.verdict == verdict)
        return sorted(number for own in marked for number in own)

    def verdict_of(self, number: int) -> Verdict | None:
        return next((mark.verdict for mark, own in self.examples.items() if number in own), None)

    def record(self, number: int, verdict: Verdict | None) -> None:
        """Mark an example's record. None takes its mark away."""
        example, digest = self._store[number], self._digest(number)
        with locked(self.path.with_name(f".{self.path.name}.lock")):
            marks = [mark for mark, own in self._placed(self._read()).items() if number not in own]
            marks += [Mark(example["file"], example["line"], digest, verdict)] if verdict else []
            text = msgspec.json.format(msgspec.json.encode(_MarksFile(marks=marks)), indent=1)
            write_whole(self.path, text + b"\n")
        vars(self).pop("examples", None)

    def _digest(self, number: int) -> str:
        """Where a record's hash is of its prompt alone, its tokens tell it from its neighbours."""
        digest = f"{self._hashes[number]:016x}"
        if not self._store.spec.hashes_prompts:
            return digest
        whole = self._store.whole
        record = examples_of_record(whole, int(self._store.numbers[number]))
        return digest + xxh3_64_hexdigest(b"".join(whole.ids_of(n).tobytes() for n in record))

    @cached_property
    def _hashes(self) -> Array:
        return self._store.hashes

    def _read(self) -> list[Mark]:
        if not self.path.exists():
            return []
        try:
            return msgspec.json.decode(self.path.read_text("utf-8-sig"), type=_MarksFile).marks
        except (ValueError, RecursionError, msgspec.DecodeError) as error:
            raise UsageError(
                f"Cannot read the marks in {self.path}: {error}. Mend the file, or move it away."
            ) from None

    def _placed(self, marks: list[Mark]) -> dict[Mark, list[int]]:
        if not marks:
            return {}
        files, owners, lines = self._store.places()
        at_line = defaultdict(list)
        for number in np.flatnonzero(np.isin(lines, [mark.line for mark in marks])).tolist():
            at_line[int(lines[number]), self._digest(number)].append(number)
        known = set(self._store.manifest.sources)
        return {
            mark: [
                number
                for number in at_line[mark.line, mark.hash]
                if mark.file not in known or files[owners[number]] == mark.file
            ]
            for mark in marks
        }
