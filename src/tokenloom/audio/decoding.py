"""A clip's samples."""

from __future__ import annotations

import io
import os
from pathlib import PurePath
from typing import Any

import numpy as np

from tokenloom.arrays import Array
from tokenloom.errors import DataError
from tokenloom.extras import require
from tokenloom.records.types import Clip


def read_clip(clip: Clip, root: str | None = None) -> tuple[Array, str]:
    """Float32 samples, a column a channel, and the format in which the file has them."""
    soundfile = require("soundfile", "audio", "Reading audio")
    path = _moved(clip.path, root) if root else clip.path
    try:
        source: Any = path
        if clip.size:
            with open(path, "rb", buffering=0) as tar:
                tar.seek(clip.position)
                source = io.BytesIO(tar.read(clip.size))
        with soundfile.SoundFile(source) as file:
            if clip.start:
                file.seek(clip.start)
            samples = np.empty((clip.frames, file.channels), np.float32)
            found = file.samplerate, file.buffer_read_into(samples, "float32")
            # A lossy file's header only estimates its length.
            if file.format in ("MP3", "OGG") and found[1]:
                samples[found[1] :], found = 0, (found[0], clip.frames)
            if found != (clip.rate, clip.frames):
                raise RuntimeError("It has changed since the store was built.")
            return samples, file.subtype
    except (OSError, RuntimeError) as error:
        advice = "If the audio has moved, pass audio_root=. If it has changed, build again."
        cause = error if os.path.exists(path) else "It is missing."
        raise DataError.at(
            path, "unreadable-audio", f"cannot read the audio\n{cause}\n{advice}"
        ) from None


def mono_at(rate: int, clip: Clip, root: str | None) -> Array:
    samples = read_clip(clip, root)[0]
    mono: Array = samples[:, 0] if samples.shape[1] == 1 else samples.mean(axis=1)
    return (
        mono
        if rate == clip.rate
        else require("soxr", "audio", "Resampling").resample(mono, clip.rate, rate)
    )


def _moved(path: str, root: str) -> str:
    """The longest end of the path that exists under `root`."""
    parts = PurePath(path).parts
    ends = (os.path.join(root, *parts[first:]) for first in range(1, len(parts)))
    return next(filter(os.path.isfile, ends), path)
