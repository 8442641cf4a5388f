"""Which rows are preference data, and not plain chat."""

from __future__ import annotations

from typing import Any

from tokenloom.chat.assembling import TURN_KEYS
from tokenloom.chat.dialects.preference import (
    BAD_KEYS,
    GOOD_KEYS,
    KEYS,
    is_pair,
    is_reply,
    verdict_of,
)
from tokenloom.core.records import Dialect
from tokenloom.core.rows import Row
from tokenloom.records import fields
from tokenloom.tasks.preference.records import CHAT_DIALECTS, parse


def _is_half(row: Row) -> bool:
    """Whether it has a side's key, and no answer elsewhere that would make it plain chat."""
    if not fields.has(row, *GOOD_KEYS, *BAD_KEYS) or fields.has(
        row, "completion", "answer", "output", "text"
    ):
        return False
    turns = fields.first(row, *TURN_KEYS)
    return not turns or (
        isinstance(turns, list) and isinstance(turns[-1], dict) and not is_reply(turns[-1])
    )


def _has_preference_key(row: Row) -> bool:
    """Whether a row of chat has one of preference's keys, even if its value is empty."""
    return not row.keys().isdisjoint(KEYS) and any(each.matches(row) for each in CHAT_DIALECTS)


def _is_asked_for(row: Row, options: Any) -> bool:
    return bool(options["task"] == "preference")


def _is_wanted(row: Row, options: Any) -> bool:
    return options["task"] == "preference" or not (options["reply"] or options["prompts"])


def _twin_of(chat: Dialect) -> Dialect:
    """A dialect of chat, with a second answer or a verdict. It is tried just before that."""

    def matches(row: Row) -> bool:
        return chat.matches(row) and (
            is_pair(row) or verdict_of(row)[1] is not None or _is_half(row)
        )

    name, priority = "paired or judged", chat.priority - 1
    return Dialect(name, "preference", matches, parse, priority, _is_wanted, chat.also_reads)


DIALECTS = [
    *map(_twin_of, CHAT_DIALECTS),
    Dialect("paired or judged", "preference", _is_half, parse, 98, _is_wanted),
    Dialect("paired or judged", "preference", _has_preference_key, parse, 99, _is_asked_for),
]
