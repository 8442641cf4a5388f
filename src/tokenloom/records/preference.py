"""Preference data holds bad answers beside good ones, so it is refused unless a side is chosen."""

from tokenloom.errors import BadRecord, Filtered
from tokenloom.reading.rows import Row
from tokenloom.records import fields
from tokenloom.records.conversation import ROLES

_HISTORY_KEYS = "messages", "conversations", "interactions"


def is_pair(row: Row) -> bool:
    return fields.has(row, "chosen") and fields.has(row, "rejected")


def choose_reply(row: Row, reply: str | None) -> Row:
    """The row with its good answer alone, or as it is if it is not preference data."""
    verdict = "kto_tag" if fields.has(row, "kto_tag") else "label"
    good = fields.flag(row.get(verdict))
    if good is None and not is_pair(row):
        return row
    if reply is None:
        marks = "'chosen' and 'rejected'" if good is None else f"a boolean {verdict!r}"
        raise BadRecord(
            "preference-data",
            f"this is preference data: it has {marks}",
            "Training on it as it is would teach the bad answers too.",
            "Pass --reply chosen to train on the good answers alone.",
        )
    if good is False:
        raise Filtered("rejected-answer", "left out by --reply chosen: its answer is marked bad")
    return row if good else _with_chosen(row)


def _with_chosen(row: Row) -> Row:
    chosen = row["chosen"]
    if isinstance(chosen, str) and fields.has(row, "instruction"):
        return {**row, "output": chosen}
    turns = _as_turns(chosen, "assistant", "'chosen'")
    rest = {key: value for key, value in row.items() if key not in _HISTORY_KEYS}
    # A list that opens before the assistant speaks already holds its prompt.
    opener = str(fields.first(turns[0], "role", "from")).lower() if turns else ""
    if ROLES.get(opener) == "assistant":
        prompt = fields.first(row, *_HISTORY_KEYS, "prompt", "question", "input")
        if prompt is None:
            raise BadRecord(
                "invalid-field",
                "the chosen answer has no prompt",
                "Name the key that holds it, as in --columns prompt=query.",
            )
        turns = _as_turns(prompt, "user", "the prompt") + turns
    return {**rest, "messages": turns}


def _as_turns(value: object, role: str, what: str) -> list[Row]:
    if isinstance(value, str):
        return [{"role": role, "content": value}]
    return fields.objects([value] if isinstance(value, dict) else value, what)
