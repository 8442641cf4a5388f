"""The receipts of a build or a check, added up."""

from __future__ import annotations

import dataclasses
import tempfile
import weakref
from collections import Counter
from collections.abc import Iterable, Iterator
from dataclasses import dataclass
from typing import Any

import msgspec

from tokenloom.building.encoder import Encoder
from tokenloom.building.keeping import is_plainly_text, kinds_in
from tokenloom.building.slowness import is_worth_saying
from tokenloom.building.unknown import with_shares
from tokenloom.core.errors import Finding
from tokenloom.core.kept import Kind, field_for
from tokenloom.core.log import HAS_FIELD, UNREAD_FILES
from tokenloom.core.schema import Field
from tokenloom.core.spec import TaskSpec
from tokenloom.records.unread import summed
from tokenloom.store.manifest import Receipt

COUNTS = "records", "rejected", "filtered", "examples", "tokens", "targets"


@dataclass(frozen=True)
class Outcome:
    """What a check or a conversion found. `summary` has the counts."""

    summary: dict[str, Any]
    detected: str
    lazy_findings: Iterable[Finding]
    complete: bool = True
    """Whether every input could be read to its end."""

    @property
    def ok(self) -> bool:
        return self.complete and not self.summary["rejected"]

    @property
    def findings(self) -> list[Finding]:
        return list(self.lazy_findings)

    @property
    def report(self) -> dict[str, Any]:
        return {**self.summary, "findings": list(map(dataclasses.asdict, self.lazy_findings))}


class Spool:
    """Findings in a temporary file, since a large input can have more than fit in memory."""

    def __init__(self) -> None:
        self._file = tempfile.SpooledTemporaryFile(1 << 20)  # noqa: SIM115
        weakref.finalize(self, self._file.close)

    def extend(self, findings: Iterable[Finding]) -> None:
        self._file.seek(0, 2)
        self._file.writelines(msgspec.json.encode(finding) + b"\n" for finding in findings)

    def __iter__(self) -> Iterator[Finding]:
        decode, position = msgspec.json.Decoder(Finding).decode, 0
        while self._file.seek(position) == position and (lines := self._file.readlines(1 << 16)):
            position = self._file.tell()
            yield from map(decode, lines)


class Totals:
    def __init__(self, spec: TaskSpec, encoder: Encoder, remarks: Iterable[Finding]) -> None:
        self._spec, self._encoder, self._remarks = spec, encoder, remarks
        self._counts: Counter[str] = Counter()
        self._tallies: list[Finding] = []
        self.findings = Spool()
        self.engines: set[str] = set()

    def add(self, receipt: Receipt) -> None:
        self._counts.update(receipt.counts)
        self._tallies += receipt.tallies
        self.findings.extend(receipt.findings)
        self.engines.add(receipt.engine)

    @property
    def complete(self) -> bool:
        return not self._counts[UNREAD_FILES]

    @property
    def fields(self) -> list[Field]:
        """The encoder's, but for the optional ones that no record has."""
        every = [*self._encoder.fields, *([field_for(self.kept)] if self.kept else ())]
        return [
            each for each in every if not each.is_optional or self._counts[HAS_FIELD + each.name]
        ]

    @property
    def kept(self) -> dict[str, Kind]:
        return kinds_in(self._counts, self._encoder.options["keep"] or ())

    @property
    def records(self) -> int:
        return self._counts["records"]

    @property
    def counts(self) -> dict[str, int]:
        extra = sum(tally.count for tally in self._tallies if tally.code == "history-rewritten")
        return {**{name: self._counts[name] for name in COUNTS}, "extra_tokens": extra}

    @property
    def summary(self) -> dict[str, Any]:
        return {"task": self._spec.name, **self.counts}

    def conclude(self) -> list[Finding]:
        """Add the findings about the whole input, and return them."""
        kept = list(self.kept)  # It refuses a column that no record has.
        telling = (each for each in self._tallies if not is_plainly_text(each, self._counts, kept))
        tallies = (
            with_shares(each, self._counts)
            for each in summed(telling, self._spec.key_advice())
            if is_worth_saying(each)
        )
        found = [*self._remarks, *(self._encoder.review(tally, self._counts) for tally in tallies)]
        self.findings.extend(found)
        return found
