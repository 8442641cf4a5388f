"""The dialects: the ways in which people write records down."""

from __future__ import annotations

from collections.abc import Callable
from dataclasses import dataclass

from tokenloom.reading.rows import Row
from tokenloom.records import fields, preference
from tokenloom.records.dialects import (
    alpaca,
    cloze,
    document,
    molecule,
    pairs,
    speech,
    tagging,
    turns,
    two_field,
)
from tokenloom.records.types import Record


@dataclass(frozen=True)
class Dialect:
    name: str
    task: str
    matches: Callable[[Row], bool]
    parse: Callable[[Row], Record | Row]
    also_reads: tuple[str, ...] = ()
    """Keys of its own that would, alone, make a record of another dialect."""

    def suits(self, named: Row, row: Row) -> bool:
        """Whether the keys that `--columns` names are what makes, or completes, such a record."""
        return self.matches(named) or (
            not named.keys().isdisjoint(self.also_reads) and self.matches(row)
        )


def _with_key(*keys: str) -> Callable[[Row], bool]:
    return lambda row: fields.has(row, *keys)


# The first that matches reads the row.
BUILT_IN = (
    Dialect("OpenAI", "chat", _with_key("messages"), turns.parse),
    Dialect("mistral-finetune", "chat", _with_key("interactions"), turns.parse),
    Dialect("NeMo speech", "speech", speech.matches, speech.parse, also_reads=("text",)),
    Dialect("NeMo SFT", "chat", turns.is_nemo, turns.parse_nemo),
    Dialect("ShareGPT", "chat", _with_key("conversations"), turns.parse),
    Dialect("NeMo speech", "speech", _with_key("conversations"), speech.parse),
    Dialect("translation", "pairs", pairs.matches, pairs.parse),
    Dialect("tagged", "tagging", tagging.matches, tagging.parse),
    Dialect("cloze", "cloze", cloze.matches, cloze.parse),
    Dialect("Alpaca", "chat", alpaca.matches, alpaca.parse),
    Dialect("two-field", "chat", two_field.matches, two_field.parse),
    Dialect("preference", "chat", preference.is_pair, turns.parse),
    Dialect("text", "text", document.matches, document.parse),
    Dialect("molecule", "molecules", molecule.matches, molecule.parse),
)
# Tried last, and only where a record needs no reply.
UNANSWERED = (
    Dialect("Alpaca", "chat", _with_key("instruction"), alpaca.parse),
    Dialect("two-field", "chat", _with_key("prompt", "question"), two_field.parse),
)

registered: dict[str, Dialect] = {}


def register_dialect(
    name: str,
    *,
    matches: Callable[[Row], bool],
    parse: Callable[[Row], Record | Row],
    task: str = "chat",
) -> None:
    """Teach tokenloom another way of writing records. It is tried before the built-in ones.

    `matches` says whether a row is in this dialect. `parse` returns a typed record, or a row in
    one of the built-in dialects, and raises `BadRecord` to reject one.
    """
    registered[name] = Dialect(name, task, matches, parse)
