"""Preference data holds bad answers beside good ones. Each side is made a row of plain chat."""

import re
from contextlib import suppress
from itertools import takewhile

from tokenloom.chat.assembling import ROLES
from tokenloom.chat.parts import objects
from tokenloom.core.errors import BadRecord, Filtered, quote
from tokenloom.core.rows import Row
from tokenloom.records import fields

_HISTORY_KEYS = "messages", "conversations", "interactions"
_PLAIN_KEYS = "role", "from", "content", "value"
PAIR_KEYS = (
    ("chosen", "rejected"),
    ("chosen_messages", "rejected_messages"),
    ("preferred_output", "non_preferred_output"),
    ("messages", "rejected_response"),
    ("messages", "rejected_messages"),
)
_SPEAKER = re.compile(r"(?:\A\s*|\n\n)(Human|Assistant): ?")
_LISTED = re.compile(r'\s*\[\s*\{.*"(role|from)"\s*:.*\}\s*\]\s*', re.DOTALL)


def pair_keys(row: Row) -> tuple[str, str] | None:
    """The keys of the good and the bad answer, if the row has both."""
    for good, bad in PAIR_KEYS:
        if row.get(bad) is not None and row.get(good) is not None:
            return good, bad
    return None


def is_pair(row: Row) -> bool:
    return pair_keys(row) is not None


def verdict_of(row: Row) -> tuple[str, bool | None]:
    """The key that would say whether a lone answer is good, and what it says."""
    key = "kto_tag" if fields.has(row, "kto_tag") else "label"
    # Beside a pair, a number is more likely the place of the better answer than a verdict.
    judge = fields.flag if key == "label" and is_pair(row) else fields.verdict
    return key, judge(row.get(key))


def choose_reply(row: Row, reply: str | None) -> Row:
    """The row with its good answer alone, or as it is if it is not preference data."""
    (key, good), keys = verdict_of(row), pair_keys(row)
    if good is None and not keys:
        return row
    if reply is None:
        marks = "{!r} and {!r}".format(*keys) if keys else f"a {key!r} of {quote(row[key])}"
        raise BadRecord(
            "preference-data",
            f"this is preference data: it has {marks}",
            "Training on it as it is would teach the bad answers too.",
            "Pass --reply chosen to train on the good answers alone, or --task preference.",
        )
    if good is False:
        raise Filtered("rejected-answer", "left out by --reply chosen: its answer is marked bad")
    return judged_row(row, key) if good else side_row(as_turns(row), "chosen", "rejected")


def judged_row(row: Row, key: str) -> Row:
    """Without its verdict, which is on the last reply, or on a whole completion."""
    rest = {name: value for name, value in row.items() if name != key}
    return rest if fields.has(row, "completion") else {**rest, "only_last": True}


def as_turns(row: Row) -> Row:
    """A pair in any shape, with `chosen` and `rejected` as lists of turns."""
    keys, rest = pair_keys(row), row.copy()
    assert keys is not None
    good, bad = map(rest.pop, keys)
    if _is_transcript(good) and _is_transcript(bad):
        good, bad = _transcript(good), _transcript(bad)
    good, bad = _turns(good, "assistant", repr(keys[0])), _turns(bad, "assistant", repr(keys[1]))
    if keys[1] == "rejected_response":  # It stands for the replies that end the conversation.
        bad = good[: len(good) - len(list(takewhile(is_reply, reversed(good))))] + bad
    if isinstance(rest.get("input"), dict):  # OpenAI's request.
        rest.update(rest.pop("input"))
    return rest | {"chosen": good, "rejected": bad}


def side_row(pair: Row, own: str, other: str) -> Row:
    """From `as_turns`: one side after its prompt, whose replies are not trained."""
    row = pair.copy()
    turns, others = row.pop(own), row.pop(other)
    if fields.has(row, "instruction") and len(turns) == 1:
        fields.leave({k: v for k, v in turns[0].items() if k not in _PLAIN_KEYS}, row, own)
        if (output := _content(turns[0])) is None:
            raise BadRecord("missing-content", f"the {own} answer has no content")
        return {**row, "output": output, "only_last": True}
    key = next((key for key in (*_HISTORY_KEYS, "prompt") if fields.has(row, key)), None)
    if turns and not is_reply(turns[0]):
        # The list holds its own prompt: all that it shares with the other.
        shared = sum(takewhile(bool, map(dict.__eq__, turns[:-1], others)))
        prompt, turns = _opening(row, key, turns) + turns[:shared], turns[shared:]
    elif (stated := fields.take(row, key or "question", "input")) is not None:
        prompt = _turns(stated, "user", "the prompt")
        if prompt and is_reply(prompt[-1]):  # Some files repeat an answer there.
            said = _content(prompt.pop())
            if said not in map(_content, turns + others):
                row[f"{key}[-1].content"] = said
    else:
        advice = "Name the key that holds it, as in --columns prompt=query."
        raise BadRecord("invalid-field", f"the {own} answer has no prompt", advice)
    rest = {key: value for key, value in row.items() if key not in _HISTORY_KEYS}
    return {
        **rest,
        "messages": [{**turn, "weight": 0, "loss_weight": None} for turn in prompt] + turns,
    }


def _opening(row: Row, key: str | None, turns: list[Row]) -> list[Row]:
    """The turns of a stated prompt that come before `turns`. Most often they are within them."""
    if key is None or not isinstance(row[key], list):
        return []
    stated = objects(row.pop(key), "the prompt")
    return [] if _content(turns[0]) in map(_content, stated) else stated


def is_reply(turn: Row) -> bool:
    return ROLES.get(str(fields.first(turn, "role", "from")).lower()) == "assistant"


def _content(turn: Row) -> object:
    return fields.first(turn, "content", "value")


def _turns(value: object, role: str, what: str) -> list[Row]:
    if not isinstance(value, str):
        return objects([value] if isinstance(value, dict) else value, what)
    if _LISTED.fullmatch(value):  # As a table's cell holds a list.
        with suppress(BadRecord):
            return objects(value, what)
    return [{"role": role, "content": value}]


def _is_transcript(value: object) -> bool:
    return (
        isinstance(value, str) and value.lstrip().startswith("Human:") and "\n\nAssistant:" in value
    )


def _transcript(text: str) -> list[Row]:
    """As hh-rlhf writes a conversation."""
    _, *parts = _SPEAKER.split(text)
    return [
        {"role": role, "content": said} for role, said in zip(parts[::2], parts[1::2], strict=True)
    ]
