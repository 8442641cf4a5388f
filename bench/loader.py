"""How the loader scales: the time to a first batch, to resume, and what buckets waste."""

import json
import random
import re
import shutil
import sys
import time

import tokenloom
from bench.common import SMOLLM2, Bench, watch

# In a new process, timed from before the import.
_FIRST_BATCH = """
import time; start = time.perf_counter()
import json, sys, tokenloom
loader = tokenloom.Loader(sys.argv[1], seq_len=4096, batch_size=8, plan=sys.argv[2])
if sys.argv[3:]:
    loader.load_state_dict(json.loads(sys.argv[3]))
next(iter(loader))
print(time.perf_counter() - start)
"""


def loader(bench: Bench) -> None:
    words = re.findall(r"\b[a-z]+\b", bench.corpus(20).read_text("utf-8"))
    rng = random.Random(0)
    starts = rng.choices(range(len(words) - 30), k=100_000)
    lines = "".join(" ".join(words[at : at + rng.randint(2, 30)]) + "\n" for at in starts).encode()
    for millions, plans in (10, {"whole": 500, "blocks": 300}), (100, {"blocks": 300}):
        with (source := bench.work / "short.txt").open("wb") as file:
            file.writelines([lines] * (10 * millions))
        store = tokenloom.build(source, tokenizer=SMOLLM2, out=bench.work / "short.store")
        source.unlink()
        for plan, memory in plans.items():
            states = {"First batch": [], "Resume near the end": [_near_the_end(store, plan)]}
            for name, state in states.items():
                seconds, peak = watch(sys.executable, "-c", _FIRST_BATCH, store.path, plan, *state)
                title = f'{name}, {millions} M short examples, `plan="{plan}"`'
                bench.at_most(title, float(seconds), " s", 2)
                bench.at_most("… its private memory", peak, " MB", memory)
    start, planned = time.perf_counter(), tokenloom.Loader(store, 4096)
    fill = store.summary["tokens"] / (len(planned) * 4096)
    bench.report("`len` of that loader", f"{time.perf_counter() - start:.1f} s", "", "", "", True)
    bench.report("Fill of its rows", f"{fill:.2%}", "", "", "99.5%", fill >= 0.995)
    shutil.rmtree(store.path)

    for megabytes in (20, 200):
        out = bench.work / "buckets.store"
        store = tokenloom.build(bench.corpus(megabytes), tokenizer=SMOLLM2, out=out)
        masks = (batch["attention_mask"] for batch in tokenloom.Loader(store, max_tokens=32_768))
        real, whole = map(sum, zip(*((mask.sum(), mask.size) for mask in masks), strict=True))
        name = f"Padding in buckets of 32,768, {megabytes} MB of chat"
        bench.at_most(name, 100 - 100 * real / whole, "%", 5)


def _near_the_end(store, plan: str) -> str:
    """The state after one batch so large that it leaves only a hundred rows."""
    rows = len(tokenloom.Loader(store, 4096, plan=plan))
    wide = tokenloom.Loader(store, 4096, rank=0, world_size=rows - 100, prefetch=0, plan=plan)
    next(iter(wide))
    return json.dumps(wide.state_dict())
