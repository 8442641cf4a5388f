"""A preference record, from a row in any of its shapes."""

from __future__ import annotations

from collections.abc import Callable
from contextlib import suppress
from typing import Any

from msgspec.structs import replace

from tokenloom.chat import tool_options
from tokenloom.chat.dialects import dialects_for
from tokenloom.chat.dialects.preference import (
    BAD_KEYS,
    as_turns,
    is_reply,
    judged_row,
    pair_keys,
    side_row,
    verdict_of,
)
from tokenloom.chat.messages import Conversation, Message, without_ids
from tokenloom.core.errors import BadRecord, quote
from tokenloom.core.records import Record, hash_of
from tokenloom.core.rows import Row
from tokenloom.records import fields

CHAT_DIALECTS = [each for each in dialects_for("chat") if not each.applies]


class Preference(Record):
    """Each side is a whole conversation, trained from where the two part. One may be None.

    `prompt` counts the messages before the answers, as the record stated them.
    """

    chosen: Conversation | None
    rejected: Conversation | None
    prompt: int
    margin: float | None = None

    @property
    def sides(self) -> dict[str, Conversation]:
        both = {"chosen": self.chosen, "rejected": self.rejected}
        return {name: side for name, side in both.items() if side is not None}

    def content(self) -> Any:
        """The prompt alone, so that all the pairs that have it lie on one side of a split."""
        side = next(iter(self.sides.values()))
        return list(map(without_ids, side.messages[: self.prompt])), side.tools

    def particulars(self) -> Any:
        return *self._identities(), self.margin

    def opposites(self) -> tuple[int, int]:
        both = self._identities()
        return hash_of(both), hash_of(both[::-1])

    def questions(self) -> list[str]:
        return next(iter(self.sides.values())).questions()

    def passages(self) -> list[str]:
        return list(dict.fromkeys(text for side in self.sides.values() for text in side.passages()))

    def setting(self) -> str:
        return next(iter(self.sides.values())).setting()

    def _identities(self) -> list[int | None]:
        return [side.identity() if side else None for side in (self.chosen, self.rejected)]


def parse(row: Row) -> Preference:
    key, good = verdict_of(row)
    if keys := pair_keys(row):
        record, left = _pair(row, keys)
    elif good is not None:
        side = _answered(_conversation(left := judged_row(row, key)), "judged")
        record = Preference(side if good else None, None if good else side, _before_answer(side))
    else:
        raise _missing_side("chosen" if fields.has(row, *BAD_KEYS) else "rejected")
    row.clear()
    row.update(left)
    return record


def _pair(row: Row, keys: tuple[str, str]) -> tuple[Preference, Row]:
    """The record, and what is left of the row."""
    for name, key in zip(("chosen", "rejected"), keys, strict=True):
        if row[key] in ("", []):
            raise _missing_side(name)
    pair = as_turns(row)
    margin = _margin(pair)
    rows = side_row(pair, "chosen", "rejected"), side_row(pair, "rejected", "chosen")
    chosen, rejected = map(_conversation, rows)
    asked = fields.first(row, "prompt", "question")
    if all(isinstance(each, str) for each in (asked, row[keys[0]], row[keys[1]])):
        chosen.two_field = rejected.two_field = len(chosen.messages) == len(rejected.messages) == 2
    is_stated = is_reply(pair["chosen"][0]) if pair["chosen"] else False
    return pair_of(chosen, rejected, margin, has_prompt=is_stated), rows[1] | rows[0]


def pair_of(
    chosen: Conversation, rejected: Conversation, margin: float | None, *, has_prompt: bool
) -> Preference:
    """What the two conversations share is not trained. Unless one was stated, it is the prompt."""
    stated, shared = _before_answer(chosen), _shared(chosen.messages, rejected.messages)
    for side in chosen, rejected:
        side.messages[:shared] = map(_untrained, side.messages[:shared])
    prompt = stated if has_prompt else _before_answer(chosen)
    return Preference(_answered(chosen, "chosen"), _answered(rejected, "rejected"), prompt, margin)


def _before_answer(side: Conversation) -> int:
    return next((number for number, each in enumerate(side.messages) if each.trained), 0)


def _conversation(row: Row) -> Conversation:
    record = next(each for each in CHAT_DIALECTS if each.matches(row)).parse(row)
    assert isinstance(record, Conversation)
    return record


def _shared(one: list[Message], other: list[Message]) -> int:
    """How many messages come before the sides part. Equal ones part at their last reply."""
    count = 0
    for own, others in zip(one, other, strict=False):
        if own != others and without_ids(_untrained(own)) != without_ids(_untrained(others)):
            return count
        count += 1
    if len(one) != len(other):
        return count
    return max((n for n, each in enumerate(one) if each.role == "assistant"), default=0)


def _untrained(message: Message) -> Message:
    return replace(message, weight=0) if message.trained else message


def mending(options: Any) -> Callable[[Preference], None] | None:
    if not (mend_side := tool_options.mending(options)):
        return None

    def mend(record: Preference) -> None:
        for side in record.sides.values():
            mend_side(side)

    return mend


def _answered(side: Conversation, name: str) -> Conversation:
    if not (weights := {each.weight for each in side.messages if each.trained}):
        raise BadRecord(
            "nothing-to-train",
            f"the {name} side has no reply of its own",
            "A side needs an assistant message that is trained, and that the other does not share.",
        )
    if weights := weights - {1}:
        raise BadRecord(
            "invalid-weight",
            f"a reply of the {name} side has the weight {weights.pop():g}",
            "Sides are compared by their whole log-probabilities. Use 1, or 0 for context.",
        )
    return side


def _margin(row: Row) -> float | None:
    if (margin := fields.take(row, "margin")) in (None, ""):
        return None
    with suppress(ValueError):
        if fields.is_finite(number := float(margin) if isinstance(margin, str) else margin):
            return float(number)
    headline = f"'margin' must be a finite number, but is {quote(margin)}"
    raise BadRecord("invalid-field", headline, "For none, write null, or leave the cell empty.")


def _missing_side(name: str) -> BadRecord:
    return BadRecord(
        "missing-side",
        f"the record has no {name} answer, and no verdict",
        'Add it. For a lone answer, write its conversation with "label": true or false.',
    )
