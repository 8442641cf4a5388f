"""What the dialects of speech share: clips, times and skip marks."""

from tokenloom.core.errors import BadRecord, Filtered, quote
from tokenloom.core.rows import Row
from tokenloom.records import fields
from tokenloom.tasks.speech.records import Clip

_MOST_SECONDS = 1e7


def take_clip(row: Row, key: str) -> Clip:
    return Clip(
        fields.expect(fields.take(row, key), str, "the audio's path"),
        take_seconds(row, "offset"),
        take_seconds(row, "duration"),
        take_seconds(row, "stated_duration"),
        shard=fields.name(row, "shard_id"),
    )


def take_seconds(row: Row, key: str) -> float | None:
    if (value := fields.take(row, key)) in (None, ""):
        return None
    try:
        if 0 <= (seconds := float(str(value))) < _MOST_SECONDS:
            return seconds
    except ValueError:
        pass
    raise BadRecord("invalid-duration", f"{key!r} must be a number of seconds, not {quote(value)}")


def take_custom(row: Row) -> Row:
    """What is in the row's `custom` object, apart from a skip mark."""
    custom = row.pop("custom") if isinstance(row.get("custom"), dict) else {}
    return {key: value for key, value in custom.items() if key != "_skipme"}


def filter_if_marked(row: Row) -> None:
    """A mark is true, a number or a reason, in the row or in its `custom`."""
    custom = row["custom"] if isinstance(row.get("custom"), dict) else {}
    for mark in row.pop("_skipme", None), custom.get("_skipme"):
        if mark and fields.verdict(mark) is not False:
            raise Filtered("marked-to-skip", f"left out: its _skipme is {quote(mark)}")
