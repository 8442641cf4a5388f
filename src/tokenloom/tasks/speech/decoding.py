"""A clip's samples."""

from __future__ import annotations

import io
import os
from dataclasses import dataclass, field
from pathlib import PurePath
from typing import Any

import numpy as np
from msgspec.structs import replace

from tokenloom.core.arrays import Array
from tokenloom.core.errors import DataError
from tokenloom.core.extras import require
from tokenloom.tasks.speech.records import Clip

# An MP3 frame depends on those before it, and its header only estimates its length.
_MP3_LEAD_IN, _MP3_SHORTFALL = 32 * 1152, 4 * 1152


def read_clip(clip: Clip) -> tuple[Array, str]:
    """Float32 samples, a column a channel, and the format in which the file has them."""
    soundfile, path = require("soundfile", "audio", "Reading audio"), clip.path
    try:
        source: Any = path
        if clip.size:
            with open(path, "rb", buffering=0) as tar:
                tar.seek(clip.position)
                source = io.BytesIO(tar.read(clip.size))
        with soundfile.SoundFile(source) as file:
            if (file.samplerate, file.frames) != (clip.rate, clip.total):
                raise RuntimeError("It has changed since the store was built.")
            is_mp3 = file.format == "MP3"
            if start := clip.start - (lead := min(clip.start, _MP3_LEAD_IN * is_mp3)):
                file.seek(start)
            samples = np.zeros((lead + clip.frames, file.channels), np.float32)
            if len(samples) - file.buffer_read_into(samples, "float32") > _MP3_SHORTFALL * is_mp3:
                raise RuntimeError("It ends sooner than its header says.")
            return samples[lead:], file.subtype
    except (OSError, RuntimeError) as error:
        advice = "If the audio has moved, pass audio_root=. If it has changed, build again."
        cause = error if os.path.exists(path) else "It is missing."
        raise DataError.at(
            path, "unreadable-audio", f"cannot read the audio\n{cause}\n{advice}"
        ) from None


def mono_at(rate: int, clip: Clip) -> Array:
    samples = read_clip(clip)[0]
    mono: Array = samples[:, 0] if samples.shape[1] == 1 else samples.mean(axis=1)
    return (
        mono
        if rate == clip.rate
        else require("soxr", "audio", "Resampling").resample(mono, clip.rate, rate)
    )


@dataclass(frozen=True)
class Moved:
    """Finds clips under a new `root`, by the longest end of each old path that exists there."""

    root: str
    _origins: dict[str, str] = field(default_factory=dict)

    def __call__(self, clip: Clip) -> Clip:
        parts = PurePath(clip.path).parts
        ends = (os.path.join(self.root, *parts[first:]) for first in range(1, len(parts)))
        path, origin = next(filter(os.path.isfile, ends), clip.path), os.path.dirname(clip.path)
        if (other := self._origins.setdefault(os.path.dirname(path), origin)) != origin:
            message = f"this would stand for files of both {origin} and {other}"
            raise DataError.at(path, "missing-audio", f"{message}\nPass the folder above both.")
        return replace(clip, path=path)
