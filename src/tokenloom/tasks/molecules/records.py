"""A row with a `smiles` column, in any letter case."""

from collections.abc import Iterable
from typing import Any

import msgspec
from xxhash import xxh3_64_intdigest

from tokenloom.core.records import Record
from tokenloom.core.rows import Row


class Molecule(Record):
    """`properties` are the other cells of its row, and `extension` is that of CXSMILES."""

    smiles: str
    properties: dict[str, Any] = msgspec.field(default_factory=dict)
    extension: str = ""

    def content(self) -> Any:
        return self.smiles

    def hash(self) -> int:
        return xxh3_64_intdigest(self.smiles.encode())


def find_key(wanted: str, keys: Iterable[str]) -> str | None:
    """The key that is spelled so, or else the first that is but for its case."""
    alike = [key for key in keys if key.strip().casefold() == wanted.casefold()]
    return wanted if wanted in alike else next(iter(alike), None)


def matches(row: Row) -> bool:
    return find_key("smiles", row) is not None
