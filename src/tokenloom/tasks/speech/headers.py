"""Checking the clips that records name against their files, reading only headers."""

from __future__ import annotations

import os
import tarfile
from collections.abc import Callable, Iterator, Sequence
from itertools import islice, zip_longest
from typing import Any, NamedTuple

import msgspec
from msgspec.structs import replace

from tokenloom.core.errors import BadRecord, DataError, plural
from tokenloom.core.extras import require
from tokenloom.core.records import Record
from tokenloom.reading.chunk import Chunk
from tokenloom.reading.rows import decode_row, raw_rows
from tokenloom.tasks.speech import SpeechOptions
from tokenloom.tasks.speech.records import Clip, Spoken


class _Recording(msgspec.Struct):
    """What is needed of a Lhotse recording."""

    sampling_rate: int
    num_samples: int
    duration: float


class _Member(NamedTuple):
    info: tarfile.TarInfo
    recording: _Recording
    samples: int | None
    """By the FLAC's own header."""


def resolve(
    records: Sequence[Spoken], chunk: Chunk, options: SpeechOptions
) -> list[Record | BadRecord]:
    """Each record with its clips filled in, or the reason that one cannot be."""
    members = _members_by_line(chunk, chunk.companion) if chunk.companion else None
    resolved: list[Record | BadRecord] = []
    for record in records:
        own = iter(members.get(record.line, [])) if members is not None else None

        def find(clip: Clip, own: Iterator[_Member] | None = own) -> Clip:
            if own is None:
                return _in_file(clip, os.path.dirname(chunk.file), options["audio_frame"])
            return _in_tar(clip, next(own), str(chunk.companion))

        resolved.append(_with_clips(record, find))
    return resolved


def _with_clips(record: Spoken, find: Callable[[Clip], Clip]) -> Record | BadRecord:
    try:
        turns = [
            (role, find(said) if isinstance(said, Clip) else said) for role, said in record.turns
        ]
    except BadRecord as reason:
        return reason
    return replace(record, turns=turns)


def _in_file(clip: Clip, folder: str, tolerance: float) -> Clip:
    soundfile = require("soundfile", "audio", "Reading audio")
    tried = list(
        dict.fromkeys(os.path.abspath(os.path.join(base, clip.path)) for base in (folder, ""))
    )
    if (path := next(filter(os.path.isfile, tried), None)) is None:
        raise BadRecord(
            "missing-audio", f"there is no audio file {clip.path}", f"Tried {' and '.join(tried)}."
        )
    try:
        with soundfile.SoundFile(path) as file:
            rate, total = file.samplerate, file.frames
    except (RuntimeError, TypeError) as error:
        raise BadRecord(
            "unreadable-audio", f"cannot read the audio file {clip.path}", str(error)
        ) from None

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
    return Clip(path, None, duration, None, rate, start, frames, total)


def _in_tar(clip: Clip, member: _Member, tar: str) -> Clip:
    info, recording, samples = member
    if samples not in (None, recording.num_samples):
        sides = f"{samples:,} samples, and its JSON says {recording.num_samples:,}"
        raise BadRecord("tar-mismatch", f"{info.name} in {tar} has {sides}")
    if clip.path not in (info.name, os.path.splitext(info.name)[0]):
        raise BadRecord(
            "tar-mismatch", f"the manifest names {clip.path}, where {tar} has {info.name}"
        )
    if (
        clip.duration is not None
        and abs(clip.duration - recording.duration) * recording.sampling_rate >= 0.5
    ):
        sides = f"{clip.duration} s in the manifest, and {recording.duration} s in {tar}"
        raise BadRecord("tar-mismatch", f"{clip.path} lasts {sides}")
    duration = clip.stated_duration or clip.duration or recording.duration
    header = recording.sampling_rate, 0, recording.num_samples, recording.num_samples
    return Clip(os.path.abspath(tar), None, duration, None, *header, info.offset_data, info.size)


def _members_by_line(manifest: Chunk, tar: str) -> dict[int, list[_Member]]:
    """The members of each line of a manifest. Bad records have theirs too, and are counted."""
    counts = {line: _count_clips(raw, manifest) for line, raw in raw_rows(manifest)}
    members = _index(tar) if os.path.isfile(tar) else []
    if (wanted := sum(filter(None, counts.values()))) != len(members):
        found = f"{tar} has {len(members):,}" if os.path.isfile(tar) else f"{tar} is missing"
        broken = next((line for line, count in counts.items() if count is None), None)
        advice = "Mend this line, which cannot be read." if broken else "Write the shard again."
        message = f"the manifest has {plural(wanted, 'audio turn')}, but {found}\n{advice}"
        raise DataError.at(manifest.file, "tar-mismatch", message, broken)
    remaining = iter(members)
    return {line: list(islice(remaining, count or 0)) for line, count in counts.items()}


def _count_clips(raw: Any, manifest: Chunk) -> int | None:
    try:
        row = decode_row(raw, manifest)
        if row.get("conversations") is None:
            return int("audio_filepath" in row)
        return sum(str(turn.get("type")).lower() == "audio" for turn in row["conversations"])
    except (BadRecord, AttributeError, TypeError):
        return None


def _index(path: str) -> list[_Member]:
    try:
        with tarfile.open(path, "r:") as tar:
            files = [info for info in tar if info.isfile()]
            return [_member(tar, *pair) for pair in zip_longest(files[::2], files[1::2])]
    except (OSError, ValueError, tarfile.TarError, msgspec.MsgspecError) as error:
        cause = f"{error}.\nIt must be a plain tar, with each clip followed by its JSON."
        raise DataError.at(path, "unreadable-file", f"the tar cannot be read\n{cause}") from None


def _member(tar: Any, audio: tarfile.TarInfo, note: tarfile.TarInfo | None) -> _Member:
    if note is None or note.name != os.path.splitext(audio.name)[0] + ".json":
        raise ValueError(f"{audio.name} is followed by {note.name if note else 'nothing'}")
    head = tar.extractfile(audio).read(26)
    # FLAC's first block ends its fixed fields with the count of samples, in 36 bits.
    samples = int.from_bytes(head[21:]) % 2**36 if head.startswith(b"fLaC") else 0
    return _Member(
        audio, msgspec.json.decode(tar.extractfile(note).read(), type=_Recording), samples or None
    )
