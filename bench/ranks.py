"""One rank's speed on clusters of several sizes, with `step_targets` read on every batch."""

import collections
import itertools
import statistics
import time

import numpy as np
from transformers import AutoTokenizer

import tokenloom
from bench import trl_peer
from bench.common import RUNS, SMOLLM2, Bench

_BATCH_SIZE = 4


def ranks(bench: Bench) -> None:
    tokenizer = AutoTokenizer.from_pretrained(SMOLLM2)
    peer = trl_peer.prepare(bench.corpus(20), tokenizer, bench.work, _BATCH_SIZE)
    small, large = (
        tokenloom.build(bench.corpus(size), tokenizer=SMOLLM2, out=bench.work / f"ranks-{size}")
        for size in (200, 2000)
    )
    # As from sampling by temperature, over sources of very different sizes.
    weights = (np.random.default_rng(0).lognormal(0, 2, 200) ** 0.5).tolist()
    some, many = (
        {tokenloom.open(store.path): weight for weight in weights} for store in (small, large)
    )
    whole, blocks = {"plan": "whole"}, {"plan": "blocks"}
    for name, stores, world_size, steps, options, target in (
        ("alone", large, 1, 15_000, whole, 30),
        ("alone, by blocks", large, 1, 15_000, blocks, 30),
        ("of 1,024", large, 1024, 200, whole, 1),
        ("of 1,024, by blocks", large, 1024, 200, blocks, 1),
        ("of 1,024, 200 sources", some, 1024, 500, whole, 1),
        ("of 1,024, 200 sources, by blocks", many, 1024, 700, blocks, 1),
        ("… and by shares of labels", many, 1024, 700, blocks | {"weight_by": "labels"}, None),
        ("of 8,192", large, 8192, 25, whole, 0.1),
        ("of 8,192, 200 sources, by blocks", many, 8192, 90, blocks, 0.1),
    ):
        rounds = [(_serve(stores, world_size, steps, options), peer.serve()) for _ in range(RUNS)]
        ours, theirs = (statistics.median(own) / 1e6 for own in zip(*rounds, strict=True))
        title = name if name.startswith("…") else f"Serve one rank {name}"
        bench.ratio(title, ours, theirs, "M tokens/s", target)

    for name, stores in ("one source", large), ("200 sources", many):
        plan = tokenloom.plan(stores, 1000, seq_len=trl_peer.SEQ_LEN, world_size=1024, **blocks)
        fill = plan["tokens"] / plan["rows"] / trl_peer.SEQ_LEN
        bench.report(f"Fill by blocks, {name}", f"{fill:.2%}", "", "", "99.5%", fill >= 0.995)


def _serve(stores, world_size: int, steps: int, options: dict) -> float:
    """Tokens a second, without padding. As many steps go before, to use up what starting plans."""
    sizes = {"batch_size": _BATCH_SIZE, "rank": 0, "world_size": world_size}
    loader = tokenloom.Loader(stores, trl_peer.SEQ_LEN, tensors="torch", **sizes, **options)
    batches = itertools.chain.from_iterable(itertools.repeat(loader))
    collections.deque(itertools.islice(batches, steps), 0)
    start, tokens = time.perf_counter(), 0
    for batch in itertools.islice(batches, steps):
        if batch.step_targets:
            tokens += sum(length for _, _, length in batch.places)
    return tokens / (time.perf_counter() - start)
