"""A row with a `smiles` column, in any letter case."""

from collections.abc import Iterable

from tokenloom.reading.rows import Row
from tokenloom.records import fields
from tokenloom.records.types import Molecule
from tokenloom.smiles import fault_in


def find_key(wanted: str, keys: Iterable[str]) -> str | None:
    """The key that is spelled so, or else the first that is but for its case."""
    alike = [key for key in keys if key.strip().casefold() == wanted.casefold()]
    return wanted if wanted in alike else next(iter(alike), None)


def matches(row: Row) -> bool:
    return find_key("smiles", row) is not None


def parse(row: Row) -> Molecule:
    key = find_key("smiles", row) or ""
    smiles = fields.text(row, key).strip()
    if fault := fault_in(smiles):
        raise fault
    properties = row.copy()
    row.clear()
    return Molecule(smiles, properties)
