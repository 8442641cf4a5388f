"""Preference data holds bad answers beside good ones, so it is refused unless a side is chosen."""

from itertools import takewhile

from tokenloom.chat.assembling import ROLES
from tokenloom.chat.parts import objects
from tokenloom.core.errors import BadRecord, Filtered, quote
from tokenloom.core.rows import Row
from tokenloom.records import fields

_HISTORY_KEYS = "messages", "conversations", "interactions"


def is_pair(row: Row) -> bool:
    return fields.has(row, "chosen") and fields.has(row, "rejected")


def choose_reply(row: Row, reply: str | None) -> Row:
    """The row with its good answer alone, or as it is if it is not preference data."""
    verdict = "kto_tag" if fields.has(row, "kto_tag") else "label"
    # Beside a pair, a number is more likely the place of the better answer than a verdict.
    judge = fields.flag if is_pair(row) and verdict == "label" else fields.verdict
    good = judge(row.get(verdict))
    if good is None and not is_pair(row):
        return row
    if reply is None:
        marks = (
            "'chosen' and 'rejected'" if good is None else f"a {verdict!r} of {quote(row[verdict])}"
        )
        raise BadRecord(
            "preference-data",
            f"this is preference data: it has {marks}",
            "Training on it as it is would teach the bad answers too.",
            "Pass --reply chosen to train on the good answers alone.",
        )
    if good is False:
        raise Filtered("rejected-answer", "left out by --reply chosen: its answer is marked bad")
    if good:  # The verdict is on the last reply, or on a whole completion.
        rest = {key: value for key, value in row.items() if key != verdict}
        return rest if fields.has(row, "completion") else {**rest, "only_last": True}
    return _with_chosen(row.copy())


def _with_chosen(row: Row) -> Row:
    turns, rejected = _as_turns(row.pop("chosen"), "assistant", "'chosen'"), row.pop("rejected")
    if fields.has(row, "instruction") and len(turns) == 1:
        return {**row, "output": fields.first(turns[0], "content", "value"), "only_last": True}
    if turns and not _is_reply(turns[0]):
        # The list holds its own prompt: all that it shares with the rejected one.
        pairs = zip(turns[:-1], _as_turns(rejected, "assistant", "'rejected'"), strict=False)
        shared = len(list(takewhile(lambda pair: pair[0] == pair[1], pairs)))
        prompt, turns = turns[:shared], turns[shared:]
    elif (stated := fields.take(row, *_HISTORY_KEYS, "prompt", "question", "input")) is not None:
        prompt = _as_turns(stated, "user", "the prompt")
        prompt = prompt[:-1] if prompt and _is_reply(prompt[-1]) else prompt
    else:
        advice = "Name the key that holds it, as in --columns prompt=query."
        raise BadRecord("invalid-field", "the chosen answer has no prompt", advice)
    rest = {key: value for key, value in row.items() if key not in _HISTORY_KEYS}
    return {**rest, "messages": [{**turn, "weight": 0} for turn in prompt] + turns}


def _is_reply(turn: Row) -> bool:
    return ROLES.get(str(fields.first(turn, "role", "from")).lower()) == "assistant"


def _as_turns(value: object, role: str, what: str) -> list[Row]:
    if isinstance(value, str):
        return [{"role": role, "content": value}]
    return objects([value] if isinstance(value, dict) else value, what)
