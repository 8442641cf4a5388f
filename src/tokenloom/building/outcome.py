"""What a check or a conversion gives back."""

from __future__ import annotations

import dataclasses
import tempfile
import weakref
from collections.abc import Iterable, Iterator
from dataclasses import dataclass
from typing import Any

import msgspec

from tokenloom.core.errors import Finding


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
        """Whether all input was read, and no record was bad."""
        return self.complete and not self.summary["rejected"]

    @property
    def findings(self) -> list[Finding]:
        """Every error, warning and note."""
        return list(self.lazy_findings)

    @property
    def report(self) -> dict[str, Any]:
        """What `--json` prints."""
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
