"""Writing NeMo's tar shards: `manifest_N.jsonl` beside `audio_N.tar`."""

from __future__ import annotations

import io
import tarfile
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager
from pathlib import Path
from typing import IO, Any

import msgspec

from tokenloom.building.destination import Destination, Write
from tokenloom.core.errors import BadRecord, DataError
from tokenloom.core.extras import require
from tokenloom.store.files import new_folder
from tokenloom.tasks.speech.decoding import read_clip
from tokenloom.tasks.speech.records import Clip, Spoken


@contextmanager
def tar_shards(destination: Destination) -> Iterator[Write]:
    """Gives a function that writes one conversation. The folder appears whole, or not at all."""
    with new_folder(destination.path) as partial, ExitStack() as files:
        yield _Shards(partial, destination.shard_size, files).write


class _Shards:
    _manifest: IO[bytes]
    _tar: tarfile.TarFile

    def __init__(self, folder: Path, size: int, files: ExitStack) -> None:
        self._folder, self._size, self._files, self._count = folder, size, files, 0

    def write(self, record: Spoken) -> None:
        turns, members = [], {}
        for number, (role, said) in enumerate(record.turns):
            turn: dict[str, Any] = {"from": role.title(), "type": "text", "value": said}
            if isinstance(said, Clip):
                # Numbered, since files in different folders, and parts of one file, share a name.
                name = f"{self._count:09}-{number}"
                members[f"{name}.flac"], recording = _encode(said, name)
                members[f"{name}.json"] = msgspec.json.encode(recording) + b"\n"
                turn |= {
                    "type": "audio",
                    "value": f"{name}.flac",
                    "duration": recording["duration"],
                }
                # NeMo needs the exact duration, and the count of slots rests on the stated one.
                if said.duration != recording["duration"]:
                    turn["stated_duration"] = said.duration
            weight = record.weight_of(number)
            turns.append(turn if weight == 1 else turn | {"weight": weight})

        shard, place = divmod(self._count, self._size)
        if not place:
            self._files.close()
            self._manifest = self._files.enter_context(
                (self._folder / f"manifest_{shard}.jsonl").open("wb")
            )
            self._tar = self._files.enter_context(
                tarfile.TarFile(self._folder / f"audio_{shard}.tar", "w")
            )
        for name, data in members.items():
            (info := tarfile.TarInfo(name)).size = len(data)
            self._tar.addfile(info, io.BytesIO(data))
        name = str(self._count) if record.id is None else record.id
        self._manifest.write(msgspec.json.encode({"id": name, "conversations": turns}) + b"\n")
        self._count += 1


def _encode(clip: Clip, name: str) -> tuple[bytes, dict[str, Any]]:
    """The clip as FLAC, and its Lhotse recording."""
    soundfile, flac = require("soundfile", "audio", "Writing audio"), io.BytesIO()
    try:
        samples, subtype = read_clip(clip)
        # As integers, since writing floats scales them by one step less than reading does.
        whole = (samples.astype(float) * 2**31).clip(-(2**31), 2**31 - 1).astype("int32")
        depth = "PCM_16" if subtype in ("PCM_16", "PCM_U8", "PCM_S8", "ULAW", "ALAW") else "PCM_24"
        soundfile.write(flac, whole, clip.rate, depth, format="FLAC")
    except (DataError, RuntimeError) as error:
        raise BadRecord(
            "unreadable-audio", f"cannot copy {clip.path} as FLAC", str(error)
        ) from None
    channels = list(range(samples.shape[1]))
    return flac.getvalue(), {
        "id": name,
        "sources": [{"type": "shar", "channels": channels, "source": ""}],
        "sampling_rate": clip.rate,
        "num_samples": clip.frames,
        "duration": clip.frames / clip.rate,
        "channel_ids": channels,
    }
