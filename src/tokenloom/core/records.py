"""Typed records, and the dialects that they are written in.

Whatever dialect it was written in, the same content gives the same record.
"""

from __future__ import annotations

from collections.abc import Callable
from dataclasses import dataclass
from typing import Any

import msgspec
from xxhash import xxh3_64_intdigest

from tokenloom.core.rows import Row

LAST_RESORT = 105
DISTINCTIVE_WORDS = 8
"""A sentence or a turn that has fewer may well be in any data."""
_pack = msgspec.msgpack.Encoder().encode


class Record(msgspec.Struct, kw_only=True, gc=False):
    """The base of all records. Reading fills in where each came from."""

    file: str = ""
    line: int = 0

    def content(self) -> Any:
        """What keeps records on one side of a split."""
        return msgspec.structs.astuple(self)[:-2]

    def hash(self) -> int:
        """64 bits that depend on the content alone. Splits rest on it, so it must never change."""
        return hash_of(self.content())

    def particulars(self) -> Any:
        """What `content` leaves out, and two records must share too to be duplicates."""
        return None

    def questions(self) -> list[str]:
        """The texts by which it may overlap an evaluation set. With none, it must be equal."""
        return []

    def passages(self) -> list[str]:
        """All that it says, beside its setting. Near duplicates and overlap are found in these."""
        return self.questions()

    def setting(self) -> str:
        """What many records may say alike, as a system prompt does."""
        return ""

    def opposites(self) -> tuple[int, int] | None:
        """If it passes a judgement: a hash of that, and one of the opposite judgement."""
        return None

    def identity(self) -> int:
        """64 bits that duplicates share."""
        particulars = self.particulars()
        return self.hash() if particulars is None else hash_of((self.hash(), particulars))


def hash_of(value: Any) -> int:
    try:
        return xxh3_64_intdigest(_pack(value))
    except OverflowError:  # MessagePack has no integers past 64 bits.
        return xxh3_64_intdigest(msgspec.json.encode(value))


Decoded = tuple[Record, Row | None]
"""A record, and what was left unread of its row."""


@dataclass(frozen=True)
class Dialect:
    """One way of writing records down.

    Args:
        name: What a build says that it has detected.
        task: The task whose records it gives.
        matches: Whether a row is in this dialect.
        parse: The row's record. It takes what it reads out of the row, and raises `BadRecord` to
            reject it.
        priority: Of the dialects that match a row, the one with the lowest reads it. One past
            `LAST_RESORT` also gives way to those that match with keys in another letter case.
        applies: Whether to try it at all, given the row and the options.
        also_reads: Keys of its own that would, alone, make a record of another dialect.
        keeps_case: It gets the row with its keys spelled as the file has them.
    """

    name: str
    task: str
    matches: Callable[[Row], bool]
    parse: Callable[[Row], Record | Row]
    priority: int = 0
    applies: Callable[[Row, Any], bool] | None = None
    also_reads: tuple[str, ...] = ()
    keeps_case: bool = False

    def suits(self, named: Row, row: Row) -> bool:
        """Whether the keys that `--columns` names are what makes, or completes, such a record."""
        completes = not named.keys().isdisjoint(self.also_reads)
        return self.matches(named) or (completes and self.matches(row))
