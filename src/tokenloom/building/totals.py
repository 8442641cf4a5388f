"""The receipts of a build or a check, added up."""

from __future__ import annotations

from collections import Counter
from collections.abc import Iterable
from typing import Any

from tokenloom.building.encoder import Encoder
from tokenloom.building.keeping import is_plainly_text, kinds_in
from tokenloom.building.outcome import Spool
from tokenloom.building.slowness import is_worth_saying
from tokenloom.building.unknown_tokens import with_shares
from tokenloom.core.errors import Finding
from tokenloom.core.kept import Kind, field_for
from tokenloom.core.log import HAS_FIELD, UNREAD_FILES
from tokenloom.core.schema import Field
from tokenloom.core.spec import TaskSpec
from tokenloom.records.unread import summed
from tokenloom.store.manifest import Receipt

COUNTS = "records", "rejected", "filtered", "examples", "tokens", "targets"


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
