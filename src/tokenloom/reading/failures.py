"""A file that cannot be read to its end. That is never a bad record, whose cost is known.

Only what a library says of a file's bytes is blamed on the file. A bug of ours must surface.
"""

from __future__ import annotations

from collections.abc import Iterable, Iterator
from contextlib import contextmanager
from typing import TypeVar

from tokenloom.core.errors import DataError, Finding, TokenloomError

T = TypeVar("T")
CHECK_ENCODING = "Check the file, and --encoding."


class Unreadable(TokenloomError):
    """The bytes did not arrive. The file itself may be sound."""

    advice = "Run the command again once it can be read."

    def __init__(
        self, cause: object, advice: str | None = None, code: str = "unreadable-file"
    ) -> None:
        super().__init__(f"{str(cause).strip().rstrip('.') or type(cause).__name__}.")
        self.advice, self.code = advice or self.advice, code

    def finding(self, file: str, line: int | None) -> Finding:
        message = f"the file cannot be read to its end\n{self}\n{self.advice}"
        return Finding("error", self.code, file, line, message)


class Damaged(Unreadable):
    """The bytes arrived, and are not what such a file holds."""

    advice = "Copy it again or mend it, or pass --skip-damaged-files to leave all of it out."


def changed_input(file: str) -> DataError:
    message = (
        "the input changed between two passes over it\n"
        "What the first pass found no longer holds. Run the command again once it is at rest."
    )
    return DataError.at(file, "changed-input", message)


@contextmanager
def as_damage(*errors: type[Exception], advice: str | None = None) -> Iterator[None]:
    """For a call of a library, which says with `errors` that a file is damaged."""
    try:
        yield
    except (TokenloomError, MemoryError):
        raise
    except errors as error:
        raise Damaged(error, advice) from None


def each_as_damage(
    items: Iterable[T], *errors: type[Exception], advice: str | None = None
) -> Iterator[T]:
    """The same for an iterator of a library's."""
    with as_damage(*errors, advice=advice):
        yield from items
