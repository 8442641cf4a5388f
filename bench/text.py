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
os.environ["RAYON_NUM_THREADS"] = "1"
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
    with (
        bench.corpus(2000).open("rb") as chats,
        (large := bench.work / "text.jsonl").open("w") as file,
    ):
        while file.tell() < 1e9:
            turns = json.loads(next(chats))["messages"]
            file.write(_line("\n\n".join(turn["content"] for turn in turns)))
    with large.open("rb") as file:
        (small := bench.work / "small-text.jsonl").write_bytes(b"".join(file.readlines(20_000_000)))
    ours, peer, engine = _speeds(bench, large, small, folder)
    bench.ratio("Build plain text, against datatrove", ours, peer, "MB/s", 5)
    bench.ratio("… against the fast engine alone", ours, engine, "MB/s", 0.5)
    large.unlink()

    (once := bench.work / "once.jsonl").write_text("".join(map(_line, _real_texts(bench))))
    ours, peer, engine = _speeds(bench, once, once, folder)
    title = (
        f"Build {once.stat().st_size / 1e6:.0f} MB of text that does not repeat, against datatrove"
    )
    bench.ratio(title, ours, peer, "MB/s", None)
    bench.ratio("… against the fast engine alone", ours, engine, "MB/s", None)


def _line(text: str) -> str:
    return json.dumps({"text": text}, ensure_ascii=False) + "\n"


def _real_texts(bench: Bench) -> list[str]:
    """Every distinct document, message and translated line of the real data."""
    texts = []
    for kind in ("text", "pairs", "chat"):
        for path in sorted((bench.shared / "data" / kind).iterdir()):
            for record in tokenloom.read(path, reply="chosen", on_error="skip"):
                texts += [each.content for each in getattr(record, "messages", ())] or [record.text]
    return list(dict.fromkeys(filter(None, texts)))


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
