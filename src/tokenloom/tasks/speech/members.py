"""The clips in a tar: audio alone, as NeMo writes it, or each before its JSON, as Lhotse does."""

from __future__ import annotations

import os
import re
import tarfile
from collections import defaultdict
from itertools import zip_longest
from typing import IO, Annotated, NamedTuple

import msgspec

from tokenloom.core.errors import BadRecord, DataError
from tokenloom.core.extras import require

# NeMo names the further parts of a.wav as a-sub1.wav, a-sub2.wav and so on.
_PART_NUMBER = re.compile(r"-sub\d+(?=(\.\w+)?$)")


class _Recording(msgspec.Struct):
    """What is needed of a Lhotse recording."""

    sampling_rate: Annotated[int, msgspec.Meta(gt=0)]
    num_samples: int
    duration: float


class Member(NamedTuple):
    info: tarfile.TarInfo
    recording: _Recording | None = None
    samples: int | None = None
    """By the FLAC's own header, to compare with the recording's."""


def read_header(source: str | IO[bytes], name: str) -> tuple[int, int]:
    """The audio's rate, and its count of frames."""
    try:
        with require("soundfile", "audio", "Reading audio").SoundFile(source) as file:
            return file.samplerate, file.frames
    except (RuntimeError, TypeError) as error:
        cause = str(getattr(error, "error_string", error))
        raise BadRecord("unreadable-audio", f"cannot read the audio file {name}", cause) from None


class Tar:
    """A tar's index. One that is missing has no members, since a shard of text needs none."""

    def __init__(self, path: str) -> None:
        self.path = path
        self.members = _index(path) if os.path.isfile(path) else []
        self._by_name: dict[str, list[Member]] = defaultdict(list)
        for member in self.members:
            self._by_name[os.path.normpath(member.info.name)].append(member)

    @property
    def has_audio_only(self) -> bool:
        return bool(self.members) and self.members[0].recording is None

    def all_named(self, name: str) -> list[Member]:
        plain = os.path.normpath(name)
        return self._by_name.get(plain) or self._by_name.get(_PART_NUMBER.sub("", plain), [])

    def member_named(self, name: str) -> Member:
        if not (found := self.all_named(name)):
            lack = "has no such member" if os.path.isfile(self.path) else "is missing"
            raise BadRecord("tar-mismatch", f"the manifest names {name}, but {self.path} {lack}")
        if len(found) > 1 and len(set(map(self._content_of, found))) > 1:
            raise BadRecord("tar-mismatch", f"{self.path} has different members named {name}")
        return found[0]

    def header_of(self, member: Member) -> tuple[int, int]:
        """Its rate, and its count of frames."""
        info, recording, samples = member
        if recording is None:
            with tarfile.open(self.path, "r:") as tar:
                return read_header(_opened(tar, info), f"{info.name} in {self.path}")
        if samples not in (None, recording.num_samples):
            sides = f"{samples:,} samples, and its JSON says {recording.num_samples:,}"
            raise BadRecord("tar-mismatch", f"{info.name} in {self.path} has {sides}")
        return recording.sampling_rate, recording.num_samples

    def _content_of(self, member: Member) -> bytes:
        with tarfile.open(self.path, "r:") as tar:
            return _opened(tar, member.info).read()


def _opened(tar: tarfile.TarFile, info: tarfile.TarInfo) -> IO[bytes]:
    file = tar.extractfile(info)
    assert file
    return file


def _index(path: str) -> list[Member]:
    try:
        with tarfile.open(path, "r:") as tar:
            files = [info for info in tar if info.isfile()]
            if not any(info.name.endswith(".json") for info in files[:2]):
                return list(map(Member, files))
            return [_with_note(tar, *pair) for pair in zip_longest(files[::2], files[1::2])]
    except (OSError, ValueError, tarfile.TarError, msgspec.MsgspecError) as error:
        cause = f"{error}.\nIt must be a plain tar, of audio alone or each clip before its JSON."
        raise DataError.at(path, "unreadable-file", f"the tar cannot be read\n{cause}") from None


def _with_note(
    tar: tarfile.TarFile, audio: tarfile.TarInfo, note: tarfile.TarInfo | None
) -> Member:
    if note is None or note.name != os.path.splitext(audio.name)[0] + ".json":
        raise ValueError(f"{audio.name} is followed by {note.name if note else 'nothing'}")
    head = _opened(tar, audio).read(26)
    # FLAC's first block ends its fixed fields with the count of samples, in 36 bits.
    samples = int.from_bytes(head[21:]) % 2**36 if head.startswith(b"fLaC") else 0
    recording = msgspec.json.decode(_opened(tar, note).read(), type=_Recording)
    return Member(audio, recording, samples or None)
