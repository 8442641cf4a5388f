"""Adding the audio of a batch's clips to it."""

from __future__ import annotations

from concurrent.futures import ThreadPoolExecutor

import numpy as np

from tokenloom.core.arrays import Array
from tokenloom.loader.schedule import BatchPlan
from tokenloom.loader.steps import BatchSetup, BatchStep
from tokenloom.tasks.speech.decoding import Moved, mono_at
from tokenloom.tasks.speech.records import Clip
from tokenloom.training.batch import Batch

# For clips shorter than this, handing over the interpreter's lock costs more than it saves.
_SAMPLES_A_CLIP_FOR_THREADS = 32_000
_THREADS = 4


class AudioStep(BatchStep):
    required_inputs = "audio", "audio_lengths", "audio_rows", "audio_starts", "audio_slots"

    def __init__(self, setup: BatchSetup) -> None:
        super().__init__(setup)
        self._rate, root = setup.options["sample_rate"], setup.options["audio_root"]
        self._moved = None if root is None else Moved(root)
        self.settings = {"sample_rate": self._rate}

    def add_to(self, batch: Batch, plan: BatchPlan) -> None:
        clips, places = [], []
        for (store, example), (row, start, length) in zip(
            batch.examples, batch.places, strict=True
        ):
            for clip in self.setup.stores[store].clips(example):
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
            return mono_at(self._rate, self._moved(clip) if self._moved else clip)

        if len(clips) < 2 or sum(clip.frames for clip in clips) < _SAMPLES_A_CLIP_FOR_THREADS * len(
            clips
        ):
            return list(map(decode, clips))
        with ThreadPoolExecutor(_THREADS, "tokenloom-audio") as threads:
            return list(threads.map(decode, clips))
