"""`select`, beside datatrove's MinHash stages and its n-gram filter."""

import json
import shutil
import statistics
import sys
import tempfile
from pathlib import Path

import numpy as np
import pyarrow as pa
import pyarrow.parquet as pq

from bench.common import RUNS, SMOLLM2, Bench, output_of, run, watch
from bench.text import documents

_PLANTED = 200
# Timed without its imports, with a task for each core. Its default for English would split words
# with spaCy, which is slower than this.
_PEER = """
import json, sys, time
import numpy as np
from datatrove.executor import LocalPipelineExecutor
from datatrove.pipeline.decont import NGramsDecontConfig, NGramsDecontFilter
from datatrove.pipeline.dedup import minhash
from datatrove.pipeline.readers import JsonlReader
from datatrove.utils.hashes import xxhash as hashes
from datatrove.utils.text import TextNormConfig, ngrams, simplify_text
from datatrove.utils.word_tokenizers import WordTokenizer
from xxhash import xxh64_intdigest

class Spaces(WordTokenizer):
    word_tokenize, sent_tokenize, span_tokenize = staticmethod(str.split), None, None

# It gives xxhash strings, which version 4 no longer encodes by itself.
hashes.xxhash64 = lambda text: xxh64_intdigest(text.encode())

def stage(name, *steps, tasks=2):
    logs = f"{out}/logs-{name}"
    executor = LocalPipelineExecutor(list(steps), tasks, 2, logs, start_method="fork")
    return executor.run().stats[-1]

rule, source, held_out, out = sys.argv[1:]
start = time.perf_counter()
if rule == "near":
    signed, paired, removed = (f"{out}/{name}" for name in ("signed", "paired", "removed"))
    stage("sign", JsonlReader(source), minhash.MinhashDedupSignature(signed, language=Spaces()))
    buckets = minhash.MinhashConfig().num_buckets
    stage("pair", minhash.MinhashDedupBuckets(signed, paired), tasks=buckets)
    counts = stage("cluster", minhash.MinhashDedupCluster(paired, removed), tasks=1)
    count = counts["to_remove"].total
else:
    # Its own indexer needs lighteval, so its index is written here, and that is not timed.
    config = NGramsDecontConfig(13, norm_config=TextNormConfig(norm_numbers=False))
    step = NGramsDecontFilter(out, config, language=Spaces())
    rows = map(json.loads, open(held_out))
    asked = (simplify_text(row["question"], config.norm_config) for row in rows)
    known = {step.hash_func(" ".join(own)) for each in asked for own in ngrams(each.split(), 13)}
    np.array(list(known), config.hash_config.np_descr).tofile(f"{out}/test.index.hashes")
    start = time.perf_counter()
    count = stage("filter", JsonlReader(source), step)["dropped"].total
print(time.perf_counter() - start, count)
"""


def comparing(bench: Bench) -> None:
    held_out = bench.public("chat/gsm8k_test.jsonl")
    near, leaks = ("--dedupe", "near"), ("--against", held_out)
    source = _with_plants(documents(bench, 200), held_out)
    store, megabytes = _built(bench, source), source.stat().st_size / 1e6
    halves, lines = Path(tempfile.mkdtemp(dir=bench.work)), source.read_bytes().splitlines(True)
    for number in (0, 1):
        (halves / f"{number}.jsonl").write_bytes(b"".join(lines[number::2]))
    for title, rule, flags in (
        ("Near duplicates in 200 MB, against datatrove's MinHash", "near", near),
        ("Overlap in the same, against its n-gram filter", "overlap", leaks),
    ):
        ours = statistics.median(_afresh(run, bench, store, *flags) for _ in range(RUNS))
        out = tempfile.mkdtemp(dir=bench.work)
        peer, theirs = output_of(sys.executable, "-c", _PEER, rule, halves, held_out, out).split()
        said = json.loads(output_of(*_select(bench, store, *flags), "--json"))
        removed = said["records"] - said["kept"]
        print(f"Of {said['records']:,} documents, we remove {removed:,} and datatrove {theirs}.")
        if removed < _PLANTED or said["compared"] != "source":
            raise AssertionError("The planted documents were not found")
        bench.ratio(title, megabytes / ours, megabytes / float(peer), "MB/s", 10)

    shutil.rmtree(store)


def growth(bench: Bench) -> None:
    both = "--dedupe", "near", "--against", bench.public("chat/gsm8k_test.jsonl")
    store = _built(bench, bench.corpus(200))
    small = _afresh(run, bench, store, *both)
    store = _built(bench, bench.corpus(2000))
    large = _afresh(run, bench, store, *both)
    again = run(*_select(bench, store, *both))
    ratio, times = large / small, f"{small:.1f} s and {large:.1f} s"
    bench.report(
        "Time for both on 200 MB and 2 GB of chat", times, "", f"{ratio:.2f}×", "≤ 11×", ratio <= 11
    )
    bench.at_most("… memory on 2 GB", _afresh(watch, bench, store, *both)[1], " MB", 1000)
    bench.report("… again, from the kept results", f"{again:.1f} s", "", "", "", True)
    shutil.rmtree(store)


def filtering(bench: Bench) -> None:
    rng, count, source = np.random.default_rng(0), 10_000_000, bench.work / "many.parquet"
    columns = {
        "text": pa.array(np.arange(count)).cast(pa.string()),
        "category": pa.array(["math", "code", "law", "chat"]).take(rng.integers(4, size=count)),
        "reward": rng.random(count).round(4),
    }
    pq.write_table(pa.table(columns), source)
    store = _built(bench, source, "--keep", "category,reward")
    where = "--where", "category = 'math' and reward > 0.5 and length > 3"
    seconds = statistics.median(run(*_select(bench, store, *where)) for _ in range(RUNS))
    bench.at_most("`--where` on three columns of 10 million examples", seconds, " s", 2)
    shutil.rmtree(store)


def _with_plants(source: Path, held_out: Path) -> Path:
    """Some documents again with a word more, and some with a question of the test set."""
    with source.open() as file, held_out.open() as questions:
        pairs = [(json.loads(next(file)), json.loads(next(questions))) for _ in range(2 * _PLANTED)]
    with source.open("a") as file:
        for number, (row, test) in enumerate(pairs):
            text = (
                f"{row['text']} indeed" if number % 2 else f"{row['text'][:99]} {test['question']}"
            )
            file.write(json.dumps({"text": text}) + "\n")
    return source


def _built(bench: Bench, source: Path, *flags: str) -> Path:
    bench.build_once(
        "core", source, out := bench.work / "select.store", "--tokenizer", SMOLLM2, *flags
    )
    return out


def _select(bench: Bench, store: Path, *flags: object) -> list[object]:
    view = bench.work / "select.view"
    return [bench.installs["core"], "select", store, *flags, "--workers", 2, "--out", view]


def _afresh(measure, bench: Bench, store: Path, *flags: object):
    """The whole command, with no stage's result kept from before."""
    shutil.rmtree(store / "stages", ignore_errors=True)
    return measure(*_select(bench, store, *flags))
