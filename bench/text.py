"""Plain text, beside datatrove's tokenizer step and beside the fast engine alone."""

import json
import statistics
import sys
import tempfile
from itertools import zip_longest
from pathlib import Path

from huggingface_hub import snapshot_download

import tokenloom
from bench.common import RUNS, Bench, output_of

GPT2 = "openai-community/gpt2"

# Each is timed in its own process, without its imports. datatrove has a task for each core.
_DATATROVE = """
import sys, time
from datatrove.executor import LocalPipelineExecutor
from datatrove.pipeline.readers import JsonlReader
from datatrove.pipeline.tokens import DocumentTokenizer
source, out, tokenizer = sys.argv[1:]
step = DocumentTokenizer(out, tokenizer, eos_token="<|endoftext|>", shuffle_documents=False)
start = time.perf_counter()
LocalPipelineExecutor(
    [JsonlReader(source), step], tasks=2, logging_dir=out + "/logs", start_method="fork"
).run()
print(time.perf_counter() - start)
"""
# One process a core, given its strings in memory. It loads the tokenizer and keeps no id.
_ENGINE = """
import json, os, sys, time
os.environ["RAYON_NUM_THREADS"] = os.environ["FASTOKENS_BPE_THREADS"] = "1"
import fastokens
texts = [json.loads(line)["text"] for line in open(sys.argv[1], "rb")]
start = time.perf_counter()
child = os.fork()
own, engine = texts[bool(child) :: 2], fastokens.Tokenizer.from_file(sys.argv[2])
for first in range(0, len(own), 300):
    engine.encode_batch_flat(own[first : first + 300])
os.wait() if child else os._exit(0)
print(time.perf_counter() - start)
"""


def text(bench: Bench) -> None:
    folder = Path(snapshot_download(GPT2, allow_patterns=["*.json"]))
    small = documents(bench, 20)
    for title, megabytes, targets in (
        ("Build 200 MB of plain text", 200, (None, None)),
        ("Build 1 GB of plain text, which is that five times", 1000, (5, 0.5)),
    ):
        large = documents(bench, megabytes)
        ours, peer, engine = _speeds(bench, large, small, folder)
        bench.ratio(f"{title}, against datatrove", ours, peer, "MB/s", targets[0])
        bench.ratio("… against the fast engine alone", ours, engine, "MB/s", targets[1])
        large.unlink()


def documents(bench: Bench, megabytes: int) -> Path:
    path = bench.work / f"text-{megabytes}.jsonl"
    with bench.corpus(2000).open("rb") as chats, path.open("w", encoding="utf-8") as file:
        while file.tell() < megabytes * 1e6:
            text = "\n\n".join(turn["content"] for turn in json.loads(next(chats))["messages"])
            file.write(json.dumps({"text": text}, ensure_ascii=False) + "\n")
    return path


def _speeds(bench: Bench, large: Path, small: Path, tokenizer: Path) -> list[float]:
    """MB/s of the whole command and of the engine on `large`, and of datatrove on `small`."""
    halves, lines = Path(tempfile.mkdtemp(dir=bench.work)), small.read_bytes().splitlines(True)
    for number in (0, 1):
        (halves / f"{number}.jsonl").write_bytes(b"".join(lines[number::2]))
    definition, rounds = tokenizer / "tokenizer.json", []
    for _ in range(RUNS):
        out = Path(tempfile.mkdtemp(dir=bench.work))
        ours = bench.build_once("core", large, bench.work / "text.store", "--tokenizer", tokenizer)
        peer = float(output_of(sys.executable, "-c", _DATATROVE, halves, out, definition))
        engine = float(output_of(sys.executable, "-c", _ENGINE, large, definition))
        rounds.append(
            [
                file.stat().st_size / 1e6 / s
                for file, s in ((large, ours), (small, peer), (large, engine))
            ]
        )
    _check_same_ids(out, tokenloom.build(small, tokenizer=tokenizer, out=bench.work / "few.store"))
    return list(map(statistics.median, zip(*rounds, strict=True)))


def _check_same_ids(out: Path, store) -> None:
    for number, file in zip_longest((0, 1), sorted(out.glob("*.ds"))):
        ours = (store[n]["input_ids"].astype("<u2").tobytes() for n in range(number, len(store), 2))
        if b"".join(ours) != file.read_bytes():
            raise AssertionError("The ids differ from datatrove's")
