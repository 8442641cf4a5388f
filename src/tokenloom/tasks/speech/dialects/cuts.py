"""Lhotse's cuts: a span of a recording, with the text of its first supervision."""

from typing import Any

import msgspec

from tokenloom.core.errors import BadRecord, quote
from tokenloom.core.rows import Row
from tokenloom.records import fields
from tokenloom.tasks.speech.dialects.parts import take_custom, take_seconds
from tokenloom.tasks.speech.dialects.utterances import utterance
from tokenloom.tasks.speech.records import Clip, Spoken

_KINDS = "MonoCut", "MultiCut", "MixedCut", "PaddingCut"


class _Source(msgspec.Struct):
    type: str
    channels: list[int]
    source: Any


class _Transform(msgspec.Struct):
    name: str


class _Recording(msgspec.Struct):
    sources: list[_Source]
    transforms: list[_Transform] | None = None


class _Cut(msgspec.Struct):
    type: str
    channel: int | list[int] = 0
    recording: _Recording | None = None
    supervisions: list[dict[str, Any]] = []


def matches(row: Row) -> bool:
    return row.get("type") in _KINDS


def parse(row: Row) -> Spoken:
    custom = take_custom(row)
    stated = {key: fields.take(row, key) for key in _Cut.__struct_fields__ if fields.has(row, key)}
    try:
        cut = msgspec.convert(stated, _Cut)
    except msgspec.ValidationError as error:
        raise BadRecord("invalid-field", f"this is not a Lhotse cut: {error}") from None
    clip = Clip(_file_of(cut), take_seconds(row, "start") or 0, take_seconds(row, "duration"))
    first, *others = cut.supervisions or [{}]
    reply = fields.text(first, "text") if fields.has(first, "text") else None
    record = utterance(clip, reply, custom, fields.name(row, "id"))
    fields.leave(custom, row, "custom")
    for other in others:
        fields.leave({"text": other.get("text")}, row, "supervisions[1:]")
    return record


def _file_of(cut: _Cut) -> str:
    """Provided that the cut's audio is that file's, as it is."""
    if cut.recording is None:
        raise _unsupported(f"is a {cut.type} with no recording of its own")
    for transform in cut.recording.transforms or ():
        if transform.name != "Resample":  # The loader resamples from the file's own rate.
            raise _unsupported(f"has the transform {quote(transform.name)}")
    channels = {cut.channel} if isinstance(cut.channel, int) else set(cut.channel)
    source = next((each for each in cut.recording.sources if set(each.channels) == channels), None)
    if source is None:
        raise _unsupported("has channels that are not those of one file")
    if source.type != "file":
        raise _unsupported(f"has its audio in a source of type {quote(source.type)}")
    return fields.expect(source.source, str, "the audio's path")


def _unsupported(reason: str) -> BadRecord:
    advice = "Write each cut's audio to a file of its own, with Lhotse's CutSet.save_audios."
    return BadRecord("unsupported-cut", f"the cut {reason}", advice)
