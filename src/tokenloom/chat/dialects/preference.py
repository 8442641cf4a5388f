"""Preference data holds bad answers beside good ones. Each side is made a row of plain chat."""

import re
from itertools import takewhile
from operator import eq

from tokenloom.chat.assembling import ROLES, TURN_KEYS, role_of
from tokenloom.chat.parts import objects
from tokenloom.core.errors import BadRecord, Filtered, quote
from tokenloom.core.rows import Row
from tokenloom.records import fields

_PLAIN_KEYS = "role", "from", "content", "value"
_SIDES = (
    ("chosen", "rejected"),
    ("chosen_messages", "rejected_messages"),
    ("preferred_output", "non_preferred_output"),
)
GOOD_KEYS, BAD_KEYS = zip(*_SIDES, strict=True)
# ms-swift's rows are whole conversations, which chat can read by themselves.
_BESIDE_MESSAGES = ("messages", "rejected_response"), ("messages", "rejected_messages")
KEYS = *GOOD_KEYS, *BAD_KEYS, "rejected_response", "label", "kto_tag"

_SPEAKER = re.compile(r"(?:\A\s*|\n\n)(Human|Assistant): ?")
_TURN = re.compile(rf"""["'](role|from)["']\s*:\s*["']({"|".join(ROLES)})["']""", re.IGNORECASE)


def pair_keys(row: Row) -> tuple[str, str] | None:
    """The keys of the good and the bad answer, if the row has both."""
    for good, bad in _SIDES:
        if row.get(bad) is not None and row.get(good) is not None:
            return good, bad
    for good, bad in _BESIDE_MESSAGES:
        if row.get(bad) and row.get(good) is not None:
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
    if good is None and (not keys or (keys in _BESIDE_MESSAGES and reply is None)):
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
    if good:
        return judged_row(row, key)
    pair = as_turns(row)
    turns = pair["chosen"]
    if turns and not is_reply(turns[0]):  # What it shares with the other side is its prompt.
        shared = sum(takewhile(bool, map(eq, turns[:-1], pair["rejected"])))
        while shared and is_reply(turns[shared - 1]) and is_reply(turns[shared]):
            shared -= 1
        turns[:shared] = map(_as_context, turns[:shared])
    return side_row(pair, "chosen", "rejected")


def judged_row(row: Row, key: str) -> Row:
    """Without its verdict, which is on the last reply, or on a whole completion."""
    rest = {name: value for name, value in row.items() if name != key}
    return rest if fields.has(row, "completion") else {**rest, "only_last": True}


def as_turns(row: Row) -> Row:
    """A pair in any shape, with `chosen` and `rejected` as lists of turns."""
    keys, rest = pair_keys(row), row.copy()
    assert keys is not None
    good, bad = map(rest.pop, keys)
    if _is_transcript(good, row.get("prompt")) and _is_transcript(bad, row.get("prompt")):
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
    key = next((key for key in (*TURN_KEYS, "prompt") if fields.has(row, key)), None)
    if turns and not is_reply(turns[0]):
        prompt = _opening(row, key, turns)
    elif (stated := fields.take(row, key or "question", "input")) is not None:
        prompt = _turns(stated, "user", "the prompt")
        # Some files repeat an answer there.
        if (
            prompt
            and is_reply(prompt[-1])
            and _gist(prompt.pop()) not in map(_gist, turns + others)
        ):
            row[f"{key}[-1].content"] = True
    else:
        advice = "Name the key that holds it, as in --columns prompt=query."
        raise BadRecord("invalid-field", f"the {own} answer has no prompt", advice)
    rest = {key: value for key, value in row.items() if key not in TURN_KEYS}
    return {**rest, "messages": [*map(_as_context, prompt), *turns]}


def _opening(row: Row, key: str | None, turns: list[Row]) -> list[Row]:
    """For a side that holds its own prompt: those of a stated prompt's turns that it lacks."""
    if key is None or not isinstance(row[key], list):
        return []
    stated = objects(row.pop(key), "the prompt")
    gists, own = list(map(_gist, stated)), list(map(_gist, turns))
    if key != "prompt" and gists[:1] == own[:1]:  # A copy of one side.
        return []
    return stated[: next(n for n in range(len(gists) + 1) if gists[n:] == own[: len(gists) - n])]


def _as_context(turn: Row) -> Row:
    return {**turn, "weight": 0, "loss_weight": None}


def is_reply(turn: Row) -> bool:
    return role_of(turn) == "assistant"


def _content(turn: Row) -> object:
    return fields.first(turn, "content", "value")


def _gist(turn: Row) -> object:
    """What two spellings of one turn have in common."""
    if isinstance(said := _content(turn), list) and all(isinstance(part, dict) for part in said):
        said = "".join(str(fields.first(part, "text", "value")) for part in said)
    return role_of(turn), said or "", turn.get("tool_calls") or None


def _turns(value: object, role: str, what: str) -> list[Row]:
    if type(value) is str and value.lstrip().startswith(("[", "{")) and _TURN.search(value):
        value = fields.embedded(value, what)  # As a table's cell holds messages.
    if isinstance(value, str) or fields.is_number(value):
        return [{"role": role, "content": str(value)}]
    if not isinstance(value, dict | list):
        raise BadRecord("invalid-field", f"{what} must be text or messages, but is {quote(value)}")
    return objects([value] if isinstance(value, dict) else value, what)


def _is_transcript(value: object, prompt: object) -> bool:
    """One that lacks the stated prompt is an answer that happens to be a dialogue."""
    if not isinstance(value, str) or (isinstance(prompt, str) and prompt.strip() not in value):
        return False
    return value.lstrip().startswith("Human:") and "\n\nAssistant:" in value


def _transcript(text: str) -> list[Row]:
    """As hh-rlhf writes a conversation."""
    _, *parts = _SPEAKER.split(text)
    return [
        {"role": role, "content": said} for role, said in zip(parts[::2], parts[1::2], strict=True)
    ]
