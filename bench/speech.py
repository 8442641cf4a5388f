"""Serving audio from tar shards, beside Lhotse reading the same shards."""

import statistics
import time

import numpy as np
from lhotse.shar.readers.tar import TarIterator

import tokenloom
from bench.common import RUNS, SMOLLM2, Bench


def speech(bench: Bench) -> None:
    clips = sorted(bench.public("audio").resolve().glob("*.wav"))
    rows = [{"audio_filepath": str(clip), "text": clip.name[0]} for clip in clips] * 100
    tokenloom.convert(rows, to="nemo-tar", out=(shards := bench.work / "shards"))
    options = {
        "tokenizer": SMOLLM2,
        "audio_tag": "<empty_output>",
        "out": bench.work / "speech.store",
    }
    store = tokenloom.build(shards / "*.jsonl", audio_tars=shards / "*.tar", **options)
    for rate, name in (8000, "at its own rate"), (16_000, "resampled to 16 kHz"):
        ours, peer = (
            statistics.median(_speed(serve(source, rate), rate) for _ in range(RUNS))
            for serve, source in ((_ours, store), (_lhotse, shards))
        )
        bench.ratio(f"Serve audio from tars, {name}", ours, peer, "s/s", 2)


def _speed(lengths, rate: int) -> float:
    start = time.perf_counter()
    return sum(lengths) / rate / (time.perf_counter() - start)


def _ours(store, rate: int):
    for batch in tokenloom.Loader(store, batch_size=32, sample_rate=rate):
        yield int(np.sum(batch["audio_lengths"]))


def _lhotse(shards, rate: int):
    """In file order, with no tokens, batching or padding."""
    for tar in sorted(shards.glob("*.tar")):
        for recording, _ in TarIterator(tar):
            wanted = recording if recording.sampling_rate == rate else recording.resample(rate)
            yield wanted.load_audio().shape[1]
