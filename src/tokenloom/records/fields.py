"""Typed access to the fields of a raw row. A null field is an absent field.

`take`, `text` and `name` remove what they read, which is how unread keys are known.
"""

import math
from collections.abc import Callable
from typing import Any, Self, TypeVar

import msgspec

from tokenloom.core.errors import BadRecord, Level, quote
from tokenloom.core.rows import Row, shallow
from tokenloom.records.literals import Abridged, printed_as_json

T = TypeVar("T")

LARGEST_FLOAT = 3.4e38
_NOT_JSON = msgspec.DecodeError, ValueError, RecursionError
_KINDS = {str: "text", list: "a list", dict: "an object", bool: "true or false"}


class Notice(str):
    """Something to say of a record that is kept. A dialect leaves it in the row, as a key.

    It is its own message, in which `{count}` gets the number of such records.
    """

    level: Level
    code: str

    def __new__(cls, level: Level, code: str, message: str) -> Self:
        notice = super().__new__(cls, message)
        notice.level, notice.code = level, code
        return notice


class PlainText(str):
    """Text that is meant as it stands, though it may look like a list."""


def has(row: Row, *keys: str) -> bool:
    """Whether the row has any of the keys."""
    return first(row, *keys) is not None


def first(row: Row, *keys: str) -> Any:
    """The value of the first of `keys` that the row has."""
    for key in keys:
        if (value := row.get(key)) is not None:
            return value
    return None


def take(row: Row, *keys: str) -> Any:
    """`first`, taken out of the row."""
    for key in keys:
        if (value := row.pop(key, None)) is not None:
            return value
    return None


def leave(rest: Row, row: Row, prefix: str) -> None:
    """Put what remains of an inner object into its row, to be reported as unread."""
    for key, value in rest.items():
        if value or value == 0:
            row[key if isinstance(key, Notice) else f"{prefix}.{key}"] = value


def expect(value: object, kind: type[T], what: str) -> T:
    if not isinstance(value, kind):
        found = "missing" if value is None else quote(value)
        raise BadRecord("invalid-field", f"{what} must be {_KINDS[kind]}, but is {found}")
    return value


def text(row: Row, *keys: str) -> str:
    """The first of `keys` as text, and empty where there is none."""
    value = take(row, *keys)
    if is_number(value):
        return str(value)
    return "" if value is None else str(expect(value, str, f"{keys[0]!r}"))


def is_number(value: object) -> bool:
    """As an answer or an id may be. It is written as Python writes it."""
    return type(value) is int or (type(value) is float and math.isfinite(value))


def embedded(value: object, what: str) -> Any:
    """A value that may have been written into a string, as JSON or as Python prints it."""
    if not isinstance(value, str):
        return value
    if not value.strip():
        return None
    try:
        return shallow(msgspec.json.decode(value), value)
    except _NOT_JSON as error:
        fault = str(error)
    try:
        return shallow(msgspec.json.decode(printed_as_json(value)), value)
    except Abridged as error:
        fault = str(error)
    except (*_NOT_JSON, SyntaxError):
        pass
    headline = f"{what} is a string that is not JSON, nor a list or object as Python prints it"
    raise BadRecord("invalid-json", headline, f"{quote(value)}: {fault}.")


def flag(value: object) -> bool | None:
    """A boolean, also as a table spells it. None for anything else."""
    if isinstance(value, str):
        return {"true": True, "false": False}.get(value.lower())
    return value if isinstance(value, bool) else None


def verdict(value: object) -> bool | None:
    """A boolean, or 1 or 0, also as a table spells them. None for anything else."""
    if isinstance(value, str):
        return {"1": True, "1.0": True, "0": False, "0.0": False}.get(value.strip(), flag(value))
    return bool(value) if isinstance(value, int | float) and value in (0, 1) else None


def name(row: Row, *keys: str) -> str | None:
    """A record's own id, as text whatever its type."""
    return None if (value := take(row, *keys)) is None else str(value)


def with_key(*keys: str) -> Callable[[Row], bool]:
    """A dialect's `matches`, for one that any of `keys` marks."""
    return lambda row: has(row, *keys)


def is_finite(value: object) -> bool:
    """Whether it is a number that float32 can hold."""
    return isinstance(value, int | float) and abs(value) <= LARGEST_FLOAT
