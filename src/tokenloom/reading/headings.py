"""The keys that the dialects know: in any letter case, and as the mark of a table's header."""

from __future__ import annotations

from collections import Counter
from collections.abc import Sequence
from functools import lru_cache
from typing import Any

from tokenloom.errors import BadRecord, Finding, plural, quote
from tokenloom.options import Options
from tokenloom.reading.failures import CHECK_ENCODING, Damaged

KEYS = (
    *("messages", "interactions", "conversations", "system", "system_prompt", "only_last", "mask"),
    *("tools", "available_tools", "functions", "function_description"),
    *("instruction", "input", "output", "history", "prompt", "completion", "question", "answer"),
    *("chosen", "rejected", "label", "kto_tag", "text", "content", "id"),
    *("source_text", "target_text", "audio_filepath", "duration", "offset"),
    *("tokens", "ner_tags", "tags", "labels", "sentence", "options", "smiles"),
    *("chat_template_kwargs", "documents"),
    *(f"option{number}" for number in range(1, 10)),
)

INNER_KEYS = (
    *("role", "from", "content", "value", "text", "type", "name", "id", "weight", "loss_weight"),
    *("loss", "train"),
    *("tool_calls", "tool_call_id", "function_call", "function", "arguments"),
    *("reasoning_content", "reasoning", "thinking", "duration", "offset"),
)
"""Those of a turn, a typed part and a call."""
ROWS_SEARCHED = 30

_ENOUGH_ALONE = "text", "content", "messages", "conversations", "interactions", "smiles"


def folded(row: dict[str, Any], known: tuple[str, ...] = KEYS) -> dict[str, Any]:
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


def strength(cells: Sequence[str], options: Options) -> int:
    """How many known headings a row has, or 0 if they are not enough for a record."""
    names = {cell.strip().casefold() for cell in cells}
    named = {str(theirs).casefold() for theirs in (options.columns or {}).values()}
    known = names & {*KEYS, *named}
    return len(known) if len(known) > 1 or known & {*_ENOUGH_ALONE, *named} else 0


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
