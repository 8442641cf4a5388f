"""What happened to the records of one chunk of input."""

from __future__ import annotations

from collections import Counter
from collections.abc import Iterable, Sequence
from dataclasses import dataclass, field, replace
from typing import Any

import msgspec

from tokenloom.core.arrays import Array
from tokenloom.core.errors import BadRecord, Filtered, Finding, Level

UNREAD_FILES = "unread files"
"""The count of inputs that could not be read to their end."""
HAS_FIELD = "chunks with "
"""Before an optional field's name: the count of chunks that have it."""


@dataclass
class Log:
    file: str
    findings: list[Finding] = field(default_factory=list)
    counts: Counter[str] = field(default_factory=Counter)
    _tallies: dict[tuple[Level, str, str], list[int]] = field(default_factory=dict)

    def add(self, level: Level, code: str, line: int, *message: str) -> None:
        """Note something about a record that is kept."""
        self.findings.append(Finding(level, code, self.file, line, "\n".join(message)))

    def reject(self, line: int, reason: BadRecord) -> None:
        """Account for a record that gives no example."""
        filtered = isinstance(reason, Filtered)
        self.counts["filtered" if filtered else "rejected"] += 1
        self.add("note" if filtered else "error", reason.code, line, reason.message)

    def tally(self, level: Level, code: str, line: int, message: str, count: int = 1) -> None:
        """Count towards one finding for the whole build. `{count}` in `message` gets the total."""
        entry = self._tallies.setdefault((level, code, message), [line, 0])
        entry[0] = min(entry[0], line)
        entry[1] += count

    def forget(self, code: str, message: str) -> None:
        """Drop a tally, at whatever level."""
        self._tallies = {
            key: own for key, own in self._tallies.items() if key[1:] != (code, message)
        }

    def filter(self, code: str, lines: Sequence[int] | Array, message: str) -> None:
        """Account, in one tally, for records that an option leaves out."""
        if len(lines):
            self.counts["filtered"] += len(lines)
            self.tally("note", code, int(lines[0]), message, len(lines))

    def join(self, other: Log, shift: int = 0) -> None:
        """`shift` is added to the other's lines."""
        self.findings += (
            replace(each, line=shift + (each.line or 0)) if shift else each
            for each in other.findings
        )
        self.counts.update(other.counts)
        self._add_tallies(other.tallies, shift)

    def _add_tallies(self, tallies: Iterable[Finding], shift: int = 0) -> None:
        for each in tallies:
            self.tally(each.level, each.code, shift + (each.line or 0), each.message, each.count)

    def as_plain(self) -> Any:
        return msgspec.to_builtins((dict(self.counts), self.findings, self.tallies))

    @classmethod
    def from_plain(cls, file: str, plain: Any) -> Log:
        kinds = tuple[dict[str, int], list[Finding], list[Finding]]
        counts, findings, tallies = msgspec.convert(plain, kinds)
        log = cls(file, findings, Counter(counts))
        log._add_tallies(tallies)
        return log

    @property
    def tallies(self) -> list[Finding]:
        return [
            Finding(level, code, self.file, line, message, count)
            for (level, code, message), (line, count) in sorted(self._tallies.items())
        ]


def sum_tallies(tallies: Iterable[Finding]) -> list[Finding]:
    """Join the tallies of many chunks, keeping the first place of each."""
    totals: dict[tuple[str, str], Finding] = {}
    for tally in tallies:
        first = totals.get(key := (tally.code, tally.message))
        totals[key] = replace(first, count=first.count + tally.count) if first else tally
    return [
        replace(total, message=total.message.replace("{count}", f"{total.count:,}"))
        for total in totals.values()
    ]
