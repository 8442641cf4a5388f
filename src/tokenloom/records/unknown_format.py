"""The error for a row that no dialect reads: its keys, and the nearest way in."""

from __future__ import annotations

import difflib
import shlex
from collections.abc import Iterable, Sequence

from tokenloom.core.errors import BadRecord, quote
from tokenloom.core.rows import Row
from tokenloom.core.spec import TaskSpec

_KEYS_SHOWN = 12
_IN_GENERAL = (
    "Say which key is which with --columns, as in text=body, messages=dialogue, or "
    "prompt=query,completion=reply. --prompt-format joins several keys. "
    "For prompts with no replies, pass --prompts."
)


def unknown_format(row: Row, specs: Iterable[TaskSpec], known: Sequence[str]) -> BadRecord:
    keys = [key for key in row if row[key] is not None][:_KEYS_SHOWN]
    headline = f"no known format has these keys: {', '.join(quote(k, 30) for k in keys) or 'none'}"
    if own := next(filter(None, (spec.way_in(row) for spec in specs if spec.way_in)), None):
        return BadRecord("unknown-format", headline, own)
    return BadRecord("unknown-format", headline, *_misspelt(keys, known), _IN_GENERAL)


def _misspelt(keys: list[str], known: Sequence[str]) -> list[str]:
    for key in keys:
        if key not in known and (near := difflib.get_close_matches(key.lower(), known, 1, 0.85)):
            flag = shlex.quote(f"{near[0]}={key}")
            return [f"If {quote(key, 30)} means {near[0]!r}, pass --columns {flag}."]
    return []
