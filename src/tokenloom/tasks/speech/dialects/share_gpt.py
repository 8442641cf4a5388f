"""ShareGPT with a `sound`, whose place in a turn is marked by a placeholder such as `<sound>`."""

from collections.abc import Sequence

from tokenloom.chat.parts import objects
from tokenloom.core.errors import BadRecord, quote
from tokenloom.core.rows import Row
from tokenloom.records import fields

PLACEHOLDERS = "<sound>", "<speech>"
_SOUNDS = "sound", "ori_sound"


def matches(row: Row) -> bool:
    return fields.has(row, "conversations") and any(map(row.get, _SOUNDS))


def typed_turns(row: Row, placeholders: Sequence[str] | None) -> list[Row]:
    """The row's turns, with an audio turn at each placeholder. A sound that is used is taken."""
    sound, turns = next(filter(None, map(row.get, _SOUNDS)), None), []
    for turn in objects(row["conversations"], "the list of turns"):
        is_plain = isinstance(turn.get("value"), str) and not fields.has(turn, "type")
        text = turn["value"] if is_plain else ""
        found = [each for each in placeholders or PLACEHOLDERS if each in text]
        if not found:
            turns.append(turn)
            continue
        if sound is None or sum(map(text.count, found)) > 1:
            fault = "the record has no 'sound'" if sound is None else "another placeholder too"
            raise BadRecord("missing-audio", f"a turn has {quote(found[0])}, and {fault}")
        times = {key: fields.take(turn, key) for key in ("offset", "duration")}
        before, _, after = (part.strip() for part in text.partition(found[0]))
        turns += [turn | {"value": before}] if before else []
        turns.append(turn | times | {"type": "audio", "value": sound})
        turns += [turn | {"value": after}] if after else []
        for key in _SOUNDS:
            row.pop(key, None)
    return turns
