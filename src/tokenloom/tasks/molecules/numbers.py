"""Numbers in a column of text, with a decimal point or a decimal comma."""

from __future__ import annotations

from contextlib import suppress
from typing import Literal

import pyarrow as pa
import pyarrow.compute as pc

Decimal = Literal["point", "comma"]

_MARKS = {"point": r"\.", "comma": ","}
_NOTHING = r"(?i)^(n/?a|#n/a|[+-]?nan|null|none|<na>|[-?.]|)$"
_FORMATTED = r"^[^\pL\pN]*\pN[\pN\pZ.,']*[^\pL\pN]*$"
_MAYBE_THOUSANDS = r"^[+-]?[1-9]\d{0,2},\d{3}$"


def numbers(cells: pa.Array, decimal: Decimal) -> pa.Array:
    """Each cell as a float64, and null where it is no number."""
    if not pa.types.is_string(cells.type):
        return cells.cast(pa.float64(), safe=False)
    if decimal == "point":
        with suppress(pa.ArrowInvalid):
            return cells.cast(pa.float64())
    mark, cells = _MARKS[decimal], pc.replace_substring(cells, "\N{MINUS SIGN}", "-")
    spelled = pc.match_substring_regex(
        cells, rf"(?i)^[+-]?((\d+{mark}?\d*|{mark}\d+)(e[+-]?\d+)?|inf(inity)?)$"
    )
    return pc.replace_substring(pc.if_else(spelled, cells, None), ",", ".").cast(pa.float64())


def says_nothing(cells: pa.Array) -> pa.Array:
    """Whether each cell is how tools write that a number is missing."""
    if not pa.types.is_string(cells.type):
        return pc.is_null(cells, nan_is_null=True)
    return pc.match_substring_regex(cells, _NOTHING).fill_null(True)


def is_formatted_number(cells: pa.Array) -> pa.Array:
    """Whether each cell is a number as a spreadsheet shows one: `(3.5)`, `12%`, `$1,200.50`."""
    return pc.match_substring_regex(cells, _FORMATTED).fill_null(False)


def may_be_thousands(cells: pa.Array) -> pa.Array:
    """`1,234` is a little over one in German, and over a thousand in English."""
    return pc.match_substring_regex(cells, _MAYBE_THOUSANDS).fill_null(False)
