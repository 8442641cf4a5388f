"""Checking the clips that records name against their files, reading only headers."""

from __future__ import annotations

import os
from collections.abc import Callable, Iterator, Sequence
from functools import cache, partial
from itertools import islice
from typing import Any

from msgspec.structs import replace

from tokenloom.core.errors import BadRecord, DataError, plural
from tokenloom.core.extras import require
from tokenloom.core.records import Record
from tokenloom.reading.chunk import Chunk
from tokenloom.reading.rows import decode_row, raw_rows
from tokenloom.tasks.speech import SpeechOptions
from tokenloom.tasks.speech.dialects.share_gpt import typed_turns
from tokenloom.tasks.speech.members import Member, Tar, read_header
from tokenloom.tasks.speech.records import Clip, Spoken
from tokenloom.tasks.speech.tars import by_number, tar_names


def resolve(
    records: Sequence[Spoken], chunk: Chunk, options: SpeechOptions
) -> list[Record | BadRecord]:
    """Each record with its clips filled in, or the reason that one cannot be."""
    require("soundfile", "audio", "Reading audio")  # Before any record is blamed.
    tolerance = options["audio_frame"]
    if not options["audio_tars"]:
        in_file = partial(_in_file, os.path.dirname(chunk.file), tolerance)
        return [_with_clips(record, in_file) for record in records]
    open_tar = cache(Tar)
    if chunk.companion and not (tar := open_tar(chunk.companion)).has_audio_only:
        members = _members_by_line(chunk, tar, options["audio_placeholders"])
        return [
            _with_clips(record, partial(_next_in, tar, iter(members[record.line]), tolerance))
            for record in records
        ]
    numbered = by_number(tar_names(options["audio_tars"]))

    def by_name(clip: Clip) -> Clip:
        paths = [path for path in (chunk.companion, numbered.get(clip.shard)) if path]
        if not paths:
            found = "none" if clip.shard is None else f"{clip.shard}, which is no tar's number"
            message = f"a manifest of several tars needs a shard_id, and this record has {found}"
            raise BadRecord("tar-mismatch", message)
        path = next((path for path in paths if open_tar(path).all_named(clip.path)), paths[-1])
        return _named_in(open_tar(path), tolerance, clip)

    return [_with_clips(record, by_name) for record in records]


def _with_clips(record: Spoken, find: Callable[[Clip], Clip]) -> Record | BadRecord:
    try:
        turns = [
            (role, find(said) if isinstance(said, Clip) else said) for role, said in record.turns
        ]
    except BadRecord as reason:
        return reason
    return replace(record, turns=turns)


def _in_file(folder: str, tolerance: float, clip: Clip) -> Clip:
    tried = list(
        dict.fromkeys(os.path.abspath(os.path.join(base, clip.path)) for base in (folder, ""))
    )
    if (path := next(filter(os.path.isfile, tried), None)) is None:
        raise BadRecord(
            "missing-audio", f"there is no audio file {clip.path}", f"Tried {' and '.join(tried)}."
        )
    return replace(_span(clip, *read_header(path, clip.path), tolerance), path=path)


def _span(clip: Clip, rate: int, total: int, tolerance: float) -> Clip:
    """The clip's place in a recording of `total` frames."""
    length, start = total / rate, min(round((clip.offset or 0) * rate), total)
    duration = (total - start) / rate if clip.duration is None else clip.duration
    frames = total if clip.offset is None else min(round(duration * rate), total - start)
    excess = (clip.offset or 0) + duration - length
    if (
        not (frames and duration)
        or (excess if clip.offset is not None else abs(excess)) > tolerance + 1e-9
    ):
        asked = f"{duration:g} s" + ("" if clip.offset is None else f" from {clip.offset:g} s")
        advice = "Mend the duration. To use part of a file, give an offset, even of 0."
        raise BadRecord(
            "invalid-duration",
            f"{clip.path} lasts {length:g} s, and the record says {asked}",
            advice,
        )
    return Clip(clip.path, None, duration, None, rate, start, frames, total)


def _named_in(tar: Tar, tolerance: float, clip: Clip) -> Clip:
    member = tar.member_named(clip.path)
    return _placed(_span(clip, *tar.header_of(member), tolerance), tar, member)


def _next_in(tar: Tar, members: Iterator[Member], tolerance: float, clip: Clip) -> Clip:
    """In a tar of clips with their JSON, whose order is the manifest's."""
    name, (rate, total) = (member := next(members)).info.name, tar.header_of(member)
    if clip.path not in (name, os.path.splitext(name)[0]):
        message = f"the manifest names {clip.path}, where {tar.path} has {name}"
        raise BadRecord("tar-mismatch", message)
    assert member.recording
    length = member.recording.duration
    is_whole = clip.duration is None or abs(clip.duration - length) * rate < 0.5
    if is_whole and not clip.offset:
        duration = clip.stated_duration or clip.duration or length
        return _placed(Clip(name, None, duration, None, rate, 0, total, total), tar, member)
    if clip.offset is None:
        sides = f"{clip.duration} s in the manifest, and {length} s in {tar.path}"
        raise BadRecord("tar-mismatch", f"{clip.path} lasts {sides}")
    return _placed(_span(clip, rate, total, tolerance), tar, member)


def _placed(clip: Clip, tar: Tar, member: Member) -> Clip:
    info = member.info
    return replace(clip, path=os.path.abspath(tar.path), position=info.offset_data, size=info.size)


def _members_by_line(
    manifest: Chunk, tar: Tar, placeholders: Sequence[str] | None
) -> dict[int, list[Member]]:
    """The members of each line of a manifest. Bad records have theirs too, and are counted."""
    counts = {line: _count_clips(raw, manifest, placeholders) for line, raw in raw_rows(manifest)}
    if (wanted := sum(filter(None, counts.values()))) != len(tar.members):
        found = f"has {len(tar.members):,}" if os.path.isfile(tar.path) else "is missing"
        broken = next((line for line, count in counts.items() if count is None), None)
        advice = "Mend this line, which cannot be read." if broken else "Write the shard again."
        message = f"the manifest has {plural(wanted, 'audio turn')}, but {tar.path} {found}"
        raise DataError.at(manifest.file, "tar-mismatch", f"{message}\n{advice}", broken)
    remaining = iter(tar.members)
    return {line: list(islice(remaining, count or 0)) for line, count in counts.items()}


def _count_clips(raw: Any, manifest: Chunk, placeholders: Sequence[str] | None) -> int | None:
    try:
        row = dict(decode_row(raw, manifest))
        if row.get("conversations") is None:
            return int("audio_filepath" in row)
        turns = typed_turns(row, placeholders)
    except BadRecord:
        return None
    return sum(str(turn.get("type")).lower() == "audio" for turn in turns)
