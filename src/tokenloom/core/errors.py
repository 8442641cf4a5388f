"""Findings, and the exceptions that carry them."""

from __future__ import annotations

from collections.abc import Iterable
from dataclasses import dataclass
from functools import cached_property
from itertools import islice
from typing import Any, Literal, get_args

Level = Literal["error", "warning", "note"]
LEVELS = get_args(Level)


@dataclass(frozen=True, slots=True)
class Finding:
    """Something to know about the data, and where.

    Args:
        level: "error", "warning" or "note".
        code: A short name for what was found.
        file: The source. For a finding that sums up many places, that of the first.
        line: The line there, from 1.
        message: Its first line says what was found, and later ones the cause and the way out.
        count: How many places it sums up.

    Examples:
        >>> warned = [each.code for each in store.findings if each.level == "warning"]
    """

    level: Level
    code: str
    file: str | None
    line: int | None
    message: str
    count: int = 1

    @property
    def place(self) -> str:
        return ":".join(str(part) for part in (self.file, self.line) if part is not None)

    def __str__(self) -> str:
        headline, *rest = self.message.split("\n")
        first = f"{self.level}: {headline} ({self.code})"
        return "\n  ".join([f"{self.place}: {first}" if self.place else first, *rest])


class TokenloomError(Exception):
    """Base of every error that tokenloom raises on purpose."""


class UsageError(TokenloomError, ValueError):
    """An argument cannot work, whatever the data. The command exits with 2."""


class StorageError(TokenloomError, OSError):
    """A file system will not do what is needed. The command exits with 1."""


class DataError(TokenloomError, ValueError):
    """The data or a store is bad; `findings` says where and why. The command exits with 1."""

    def __init__(
        self, summary: str, findings: Iterable[Finding] = (), report: dict[str, Any] | None = None
    ) -> None:
        super().__init__(summary)
        self.summary = summary
        self.report = report or {}
        # May be backed by a file, so that millions of findings can be listed in little memory.
        self.lazy_findings = findings

    @classmethod
    def at(cls, file: str | None, code: str, message: str, line: int | None = None) -> DataError:
        """An error with a single finding."""
        return cls("", [Finding("error", code, file, line, message)])

    @classmethod
    def rejecting(cls, counts: dict[str, Any], findings: Iterable[Finding]) -> DataError:
        """The error of a command that has read everything, and found bad records."""
        summary = (
            f"{plural(counts['rejected'], 'bad record')} of {counts['records']:,}, so nothing was "
            "written. Mend what is listed, or pass --on-error skip to leave it out."
        )
        return cls(summary, findings, counts)

    @classmethod
    def incomplete(cls, counts: dict[str, Any], findings: Iterable[Finding]) -> DataError:
        """The error of a command that could not read all of its input."""
        return cls("Part of the input could not be read, so nothing was written.", findings, counts)

    @cached_property
    def findings(self) -> list[Finding]:
        """Each fault, with its file and line."""
        return list(self.lazy_findings)

    def __str__(self) -> str:
        errors = (finding for finding in self.lazy_findings if finding.level == "error")
        return "\n".join(filter(None, [self.summary, *map(str, islice(errors, 5))]))

    def __reduce__(self) -> tuple[Any, ...]:
        return type(self), (self.summary, self.findings, self.report)


class BadRecord(TokenloomError):
    """Raised by a dialect or a task to reject one record. The build adds the file and line.

    Args:
        code: A short name for the fault, by which findings are grouped.
        *message: Its lines: what was found, and then the cause and the way out.

    Examples:
        >>> reason = tokenloom.BadRecord("missing-content", "the ticket is open", "Leave it out.")
    """

    def __init__(self, code: str, *message: str) -> None:
        super().__init__(code, *message)
        self.code = code
        self.message = "\n".join(message)

    def __str__(self) -> str:
        return self.message


class Filtered(BadRecord):
    """Raised to leave out a record that is sound, because an option says so."""


class TokenloomWarning(UserWarning):
    """The category of tokenloom's Python warnings."""


def quote(value: object, limit: int = 60) -> str:
    """A short one-line spelling of a user's value, for a message."""
    text = repr(value)
    return text if len(text) <= limit else text[: limit - 1] + "…"


def plural(count: int, noun: str) -> str:
    return f"{count:,} {noun}{'' if count == 1 else 's'}"
