"""A raw row: a record as its file spells it, before any dialect has read it."""

from __future__ import annotations

from functools import lru_cache
from typing import Any, TypeAlias

from tokenloom.core import limits
from tokenloom.core.errors import BadRecord, quote

Row: TypeAlias = dict[str, Any]

NUMBER_KEYS = "weight", "loss_weight", "weights", "advantages", "logprobs", "margin"
"""Elsewhere NaN means that a value is missing. Under these it is a fault, and must be seen."""


def folded(row: dict[str, Any], known: tuple[str, ...]) -> dict[str, Any]:
    """The row with each `known` key spelled so. Where it already is, other spellings are left."""
    if not (names := _respellings(tuple(row), known)):
        return row
    renamed: dict[str, Any] = {}
    for key, value in row.items():
        ours = key if key not in names or row.get(names[key]) is not None else names[key]
        if renamed.get(ours) is None:
            renamed[ours] = value
        elif value is not None and ours != "id":
            advice = f"Say which to read, as in --columns {ours}={key}."
            raise BadRecord("invalid-field", f"two keys could each be {quote(ours)}", advice)
    return renamed


@lru_cache(maxsize=256)
def _respellings(keys: tuple[str, ...], known: tuple[str, ...]) -> dict[str, str]:
    plain = {name.strip().casefold(): name for name in known}
    found = {key: plain.get(key.strip().casefold()) for key in keys if key not in known}
    return {key: name for key, name in found.items() if name}


def shallow(value: Any, spelled: bytes | str) -> Any:
    """`value`, unless it is nested so deeply that what works on it later could overflow."""
    text: Any = spelled
    brackets = ("[", "{") if isinstance(spelled, str) else (b"[", b"{")
    level = [value] if sum(map(text.count, brackets)) > limits.NESTING else []
    for _ in range(limits.NESTING + 1):
        if not (level := [each for each in level if isinstance(each, dict | list)]):
            return value
        level = [
            inner for each in level for inner in (each.values() if isinstance(each, dict) else each)
        ]
    raise too_deep()


def too_deep() -> BadRecord:
    return BadRecord(
        "invalid-json", f"the record is nested too deeply, past {limits.NESTING} levels"
    )
