"""ms-swift's own ShareGPT: a `conversation` whose entries each have `human` and `assistant`."""

import re

from tokenloom.chat.parts import objects
from tokenloom.core.rows import Row
from tokenloom.records import fields

KEYS = ("conversation",)
_IN_A_CELL = re.compile(r"""\s*\[\s*\{\s*["'](human|assistant)["']\s*:""")


def matches(row: Row) -> bool:
    if isinstance(entries := row.get("conversation"), str):
        return bool(_IN_A_CELL.match(entries))
    return isinstance(entries, list) and any(isinstance(e, dict) and "human" in e for e in entries)


def lists_in(row: Row) -> list[str]:
    """The keys of the row's lists of turns, once it has been brought to OpenAI's shape."""
    turns = []
    for entry in objects(row["conversation"], "'conversation'"):
        for speaker in "human", "assistant":
            if (said := entry.pop(speaker, None)) is not None:
                turns.append({"role": speaker, "content": said})
        fields.leave(entry, row, "conversation[]")
    row["conversation"] = turns
    return ["conversation"]
