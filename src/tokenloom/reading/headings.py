"""Finding a table's header, by the keys that the dialects know."""

from __future__ import annotations

from collections import Counter
from collections.abc import Sequence

from tokenloom.core import registry
from tokenloom.core.errors import Finding, plural, quote
from tokenloom.core.options import Options, named_columns
from tokenloom.reading.failures import CHECK_ENCODING, Damaged

ROWS_SEARCHED = 30


def strength(cells: Sequence[str], options: Options) -> int:
    """How many known headings a row has, or 0 if they are not enough for a record."""
    names = {cell.strip().casefold() for cell in cells}
    named = {theirs.casefold() for theirs in named_columns(options)}
    named |= {path.partition(".")[0] for path in named}
    specs = registry.specs().values()
    known = names & named.union(*(spec.keys for spec in specs))
    enough = named.union(*(spec.keys_enough_alone for spec in specs))
    return len(known) if len(known) > 1 or known & enough else 0


def header_among(rows: Sequence[Sequence[str]], options: Options) -> int:
    """Which of a table's first rows is its header. By default, the first that has any cell."""
    widths = [sum(bool(cell.strip()) for cell in row) for row in rows]
    first = next((number for number, width in enumerate(widths) if width), 0)
    # A cell of data may be a known word too, but it is not set apart from the rows above it.
    known = [
        n
        for n, row in enumerate(rows)
        if (count := strength(row, options))
        and (n == first or count > 1 or not widths[n - 1] or widths[n] > max(widths[:n]))
    ]
    # So may a title, which a spreadsheet pads with empty cells.
    if known and widths[known[0]] == 1 < len(rows[known[0]]) and rows[known[0]][0]:
        known = [n for n in known if strength(rows[n], options) > 1] or known
    return next(iter(known), first)


def names_in(cells: Sequence[str]) -> tuple[str, ...]:
    names = [cell.strip() for cell in cells]
    if any("\udc80" <= letter <= "\udcff" for name in names for letter in name):
        raise Damaged("Its header is not UTF-8", CHECK_ENCODING)
    refuse_repeats(names)
    return tuple(names)


def refuse_repeats(names: Sequence[str]) -> None:
    if twice := [name for name, count in Counter(names).items() if name and count > 1]:
        raise Damaged(f"Two columns are named {quote(twice[0])}", "Rename one.")


def title_note(file: str, line: int, count: int) -> Finding:
    message = f"this is the header, so {plural(count, 'row')} above it left out"
    return Finding("note", "title-rows", file, line, message)
