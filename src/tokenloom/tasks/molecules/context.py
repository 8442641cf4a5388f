"""Context columns: whether each holds numbers or names, and its cells as float32 or as codes."""

from __future__ import annotations

from collections import Counter
from collections.abc import Iterator, Mapping

import msgspec
import pyarrow as pa
import pyarrow.compute as pc

from tokenloom.core.errors import BadRecord, UsageError, quote
from tokenloom.tasks.molecules.numbers import (
    Decimal,
    is_formatted_number,
    may_be_thousands,
    numbers,
    says_nothing,
)

FILE = "context.json"
MOST_NAMES = 65_536


class Column(msgspec.Struct, frozen=True):
    """A code is a place in `names`. A column of numbers has none."""

    names: list[str] | None = None
    decimal: Decimal = "point"

    def with_names(self, names: set[str]) -> Column:
        """Those that it has keep their codes."""
        known = self.names or []
        return Column(known + sorted(names.difference(known)))

    def encode(self, cells: pa.Array) -> pa.Array:
        """Null where the value is missing, and where `faults` has one."""
        if self.names is not None:
            return pc.index_in(cells.cast(pa.string()), pa.array(self.names, pa.string()))
        values = numbers(cells, self.decimal).cast(pa.float32(), safe=False)
        return pc.if_else(pc.is_finite(values), values, None)

    def faults(
        self, name: str, cells: pa.Array, values: pa.Array
    ) -> Iterator[tuple[int, BadRecord]]:
        """The rows of a column of numbers that hold something else."""
        if values.null_count == cells.null_count:
            return
        unread = pc.indices_nonzero(pc.and_(values.is_null(), pc.invert(says_nothing(cells))))
        for row, cell in zip(unread.to_pylist(), cells.take(unread).to_pylist(), strict=True):
            yield (
                row,
                BadRecord(
                    "invalid-number",
                    f"{quote(name)} is {quote(cell)}, not a finite number",
                    f"The column takes plain numbers, with a decimal {self.decimal}.",
                    "Mend the cell, or empty it to mark the value as missing.",
                ),
            )


def stored(files: Mapping[str, bytes]) -> dict[str, Column]:
    return msgspec.json.decode(files.get(FILE, b"{}"), type=dict[str, Column])


def count_kinds(cells: pa.Array) -> Counter[str]:
    """How many cells are numbers with a point, numbers with a comma, and words."""
    read = numbers(cells, "point")
    counts = Counter(points=len(read) - read.null_count)
    if read.null_count > cells.null_count:
        rest = cells.filter(pc.and_(read.is_null(), pc.invert(says_nothing(cells))))
        commas = rest.filter(with_comma := numbers(rest, "comma").is_valid())
        unsure = may_be_thousands(commas).true_count
        words = len(rest) - pc.or_(is_formatted_number(rest), with_comma).true_count
        counts.update(commas=len(commas), unsure=unsure, words=words)
    return counts


def decide(
    name: str, counts: Counter[str], given: Column | None, decimal: Decimal | None
) -> Column:
    """Most cells decide, so one misprint does not turn numbers into names."""
    if given and given.names is not None:
        return given
    if not given and counts["words"] > counts["points"] + counts["commas"]:
        return Column([])
    if not decimal and counts["commas"] == counts["unsure"] > 0:
        raise UsageError(
            f"The column {quote(name)} has numbers like 1,234, where the comma may mark "
            "decimals or thousands. Pass --decimal comma, or take the separators out."
        )
    return Column(decimal=decimal or ("comma" if counts["commas"] else "point"))


def check_count(name: str, names: int) -> None:
    if names > MOST_NAMES:
        raise UsageError(
            f"The column {quote(name)} has over {MOST_NAMES:,} different names, "
            "so it is no condition that a model could learn. Leave it out of --context."
        )
