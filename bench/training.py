"""The model's step: forward and backward, with time, peak memory and the tokens computed."""

import json
import math
import sys
from pathlib import Path

import trl

import tokenloom
from bench.chat import glaive_lines
from bench.common import SMOLLM2, Bench, output_of

TEMPLATES = Path(trl.__file__).with_name("chat_templates")
_CONVERSATIONS = slice(30, None, 60)
_TOOL_CONVERSATIONS = 32


def timed(way: str, vocabulary: int, **settings: object) -> dict[str, float]:
    asked = json.dumps({"way": way, "vocabulary": vocabulary, **settings}, default=str)
    found = json.loads(output_of(sys.executable, "-m", "bench.steps", asked).splitlines()[-1])
    print(asked, found, file=sys.stderr, flush=True)
    return found


def fastest(way: str, vocabulary: int, choices: list[dict], **settings: object) -> dict[str, float]:
    """A choice is stopped once it has fallen behind."""
    best = {"seconds": math.inf}
    for choice in choices:
        found = timed(way, vocabulary, **settings, **choice, give_up=best["seconds"])
        best = min(best, found, key=lambda each: each["seconds"])
    return best


def compare(
    bench: Bench, name: str, ours: dict, peer: dict, *, speed: float, memory: float | None = None
) -> None:
    """Its time should be `speed` times ours, and our memory `memory` of its."""
    faster, lighter = peer["seconds"] / ours["seconds"], ours["megabytes"] / peer["megabytes"]
    times = (f"{each['seconds']:.1f} s" for each in (ours, peer))
    if speed >= 1:
        bench.report(name, *times, f"{faster:.2f}×", f"{speed:g}×", faster >= speed)
    else:
        bench.report(
            name, *times, f"{1 / faster:.2f}× its time", f"≤ {1 / speed:g}×", faster >= speed
        )
    sizes = (f"{each['megabytes']:,.0f} MB" for each in (ours, peer))
    target = f"≤ {memory:.2g}×" if memory else ""
    bench.report("… peak memory", *sizes, f"{lighter:.2f}×", target, lighter <= (memory or lighter))
    counts = (f"{each['tokens']:,}" for each in (ours, peer))
    bench.report("… tokens computed", *counts, f"{ours['tokens'] / peer['tokens']:.2f}×", "", True)


def agents(bench: Bench) -> None:
    records = json.loads(bench.public("agents/tau_airline.json").read_bytes())
    options = {"tokenizer": SMOLLM2, "chat_template": TEMPLATES / "qwen3.jinja"}

    def build(name, chosen, **more):
        rows = [{"messages": record["traj"]} for record in chosen]
        return tokenloom.build(rows, out=bench.work / name, **options, **more)

    whole = build("agents", records)
    computed = sum(
        batch["input_ids"].size for batch in tokenloom.Loader(whole, 16_384, batching="tree")
    )
    flat, ratio = f"{whole.lengths.sum() / 1e6:.2f} M", f"{computed / whole.lengths.sum():.2f}×"
    name = "Tokens in an epoch of 200 agent conversations, as trees and packed"
    bench.report(name, f"{computed / 1e6:.2f} M", flat, ratio, "≤ 1.15 M", computed <= 1_150_000)

    split = build("split", records[_CONVERSATIONS])
    joined = build("joined", records[_CONVERSATIONS], history="joined")
    size, rows = len(whole.tokenizer.pieces), {"seq_len": 16_384}
    trees = timed("ours", size, store=split.path, loader=rows | {"batching": "tree"})
    packed = timed("ours", size, store=split.path, loader=rows, plain=True)
    compare(
        bench, "Train on some as trees, against `model(**batch)` packed", trees, packed, speed=5
    )
    inexact = timed("ours", size, store=joined.path, loader=rows)
    compare(
        bench,
        'The same, against `batch.loss` with `history="joined"`',
        trees,
        inexact,
        speed=1 / 1.6,
    )


def tools(bench: Bench) -> None:
    tokenizer, template = bench.tokenizer("qwen3"), TEMPLATES / "qwen2_5.jinja"
    source = bench.work / "glaive.jsonl"
    source.write_text("".join(glaive_lines(bench)[:_TOOL_CONVERSATIONS]), "utf-8")
    store = tokenloom.build(
        source, tokenizer=tokenizer, chat_template=template, out=bench.work / "glaive"
    )
    size, rows = len(store.tokenizer.pieces), {"store": store.path, "loader": {"seq_len": 4096}}
    ours = timed("ours", size, **rows)
    name = "Train on tool calls in rows of 4,096, against `model(**batch)`"
    compare(bench, name, ours, timed("ours", size, **rows, plain=True), speed=2, memory=1 / 3)

    data = {"source": source, "tokenizer": tokenizer, "template": template, "max_length": 4096}
    choices = [
        {"packing": packs, "per_device_train_batch_size": rows}
        for packs, rows in ((False, 1), (True, 1), (False, 4))
    ]
    peer = fastest("sft_trainer", size, choices, **data)
    compare(bench, "The same, against `SFTTrainer` at its fastest", ours, peer, speed=1.3, memory=1)
