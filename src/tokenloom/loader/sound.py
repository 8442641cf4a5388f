"""Adding the audio of a batch's clips to it."""

from __future__ import annotations

from collections.abc import Sequence
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass

import numpy as np

from tokenloom.arrays import Array
from tokenloom.audio.decoding import Moved, mono_at
from tokenloom.loader.batch import Batch
from tokenloom.records.types import Clip
from tokenloom.store.store import Store

# For clips shorter than this, handing over the interpreter's lock costs more than it saves.
_SAMPLES_A_CLIP_FOR_THREADS = 32_000
_THREADS = 4


@dataclass(frozen=True)
class Sound:
    stores: Sequence[Store]
    sample_rate: int
    moved: Moved | None

    def add_to(self, batch: Batch) -> None:
        clips, places = [], []
        for (store, example), (row, start, length) in zip(
            batch.examples, batch.places, strict=True
        ):
            for clip in self.stores[store].clips(example):
                first, slots = clip.pop("first_slot"), clip.pop("slots")
                # An example is only ever cut between replies, so a clip is all in or all out.
                if first < length:
                    clips.append(Clip(**clip))
                    places.append((row, start + first, slots))
        waves = self._decode(clips)
        batch["audio"] = audio = np.zeros((len(waves), max(map(len, waves), default=0)), np.float32)
        for padded, wave in zip(audio, waves, strict=True):
            padded[: len(wave)] = wave
        batch["audio_lengths"] = np.array([len(wave) for wave in waves], np.int64)
        columns = np.array(places, np.int64).reshape(-1, 3).T.copy()
        batch.update(zip(("audio_rows", "audio_starts", "audio_slots"), columns, strict=True))

    def _decode(self, clips: list[Clip]) -> list[Array]:
        def decode(clip: Clip) -> Array:
            return mono_at(self.sample_rate, self.moved(clip) if self.moved else clip)

        if len(clips) < 2 or sum(clip.frames for clip in clips) < _SAMPLES_A_CLIP_FOR_THREADS * len(
            clips
        ):
            return list(map(decode, clips))
        with ThreadPoolExecutor(_THREADS, "tokenloom-audio") as threads:
            return list(threads.map(decode, clips))
