"""Building chat with each kind of tokenizer, beside the peer and beside tokenizing alone."""

import json
import shutil
import statistics
import time
import unicodedata
from bisect import bisect_left
from collections import defaultdict
from collections.abc import Callable
from datetime import date
from functools import partial
from operator import itemgetter
from pathlib import Path

import numpy as np
import tokenizers
from huggingface_hub import snapshot_download
from mistral_common.protocol.instruct.request import ChatCompletionRequest
from mistral_common.protocol.instruct.validator import ValidationMode
from mistral_common.tokens.tokenizers.mistral import MistralTokenizer
from transformers import AutoTokenizer

import tokenloom
from bench import trl_peer
from bench.common import RUNS, SMOLLM2, Bench, output_of
from bench.vocabularies import MISTRAL

TARGETS = {"SmolLM2": 50, "llama3": 45, "qwen3": 35, "o200k": 30, "tekken": 35, "sentencepiece": 15}
_MISTRAL_FILES = {
    "mistral:tekken": "tekken_240911.json",
    "mistral:v3": "mistral_instruct_tokenizer_240323.model.v3",
}
_CHECKED = 2000

# Two processes, given the engine loaded and the messages in memory. It keeps no id.
_ENGINE = """
import json, os, sys, time
from tokenloom.building.workers import ONE_THREAD
os.environ.update(ONE_THREAD)
from tokenloom.tokenizers.loading import load_tokenizer
records = map(json.loads, open(sys.argv[1], "rb"))
texts = [turn["content"] for record in records for turn in record["messages"]]
tokenizer = load_tokenizer(sys.argv[2])
tokenizer.expect(os.path.getsize(sys.argv[1]))
tokenizer.encode(texts[:1])
start = time.perf_counter()
child = os.fork()
own = texts[bool(child) :: 2]
for first in range(0, len(own), 1000):
    tokenizer.encode(own[first : first + 1000])
os.wait() if child else os._exit(0)
print(time.perf_counter() - start)
"""


def templated(name: str, bench: Bench) -> None:
    folder = _folder(bench, name)
    tokenizer = AutoTokenizer.from_pretrained(folder)
    peer = partial(trl_peer.prepare, bench.corpus(20), tokenizer, bench.work)
    flags = "--template-date", date.today()
    store = _in_turns(bench, name, folder, flags, lambda: peer().speed, TARGETS[name])
    _check(store, bench.corpus(200), _through_transformers(folder))


def mistral(name: str, bench: Bench) -> None:
    """The peer is a plain loop over mistral-common, on one core."""
    own = MistralTokenizer.from_file(MISTRAL / _MISTRAL_FILES[name], ValidationMode.finetuning)

    def encode(messages: list[dict]) -> list[int]:
        return own.encode_chat_completion(ChatCompletionRequest.from_openai(messages)).tokens

    def loop() -> float:
        source, start = bench.corpus(20), time.perf_counter()
        with source.open("rb") as lines:
            for line in lines:
                encode(json.loads(line)["messages"])
        return _speed(source, time.perf_counter() - start)

    _check(_in_turns(bench, name, name, (), loop, 8), bench.corpus(200), encode)


def three_records(bench: Bench) -> None:
    source, flags = bench.work / "three.jsonl", ("--tokenizer", bench.tokenizer("qwen3"))
    with bench.corpus(20).open("rb") as lines:
        source.write_bytes(b"".join(next(lines) for _ in range(3)))
    for install in bench.installs:
        runs = (bench.build_once(install, source, bench.work / "three", *flags) for _ in range(5))
        bench.at_most(f"Build three records, qwen3, {install}", statistics.median(runs), " s", 2)


def agents(bench: Bench) -> None:
    records = json.loads(bench.public("agents/tau_airline.json").read_bytes())
    for record in records:
        for message in record["traj"]:
            # TRL hands these to the template as they are.
            message["content"] = message["content"] or ""
            for call in message.get("tool_calls") or ():
                call["function"]["arguments"] = json.loads(call["function"]["arguments"])
    text = "".join(json.dumps({"messages": each["traj"]}) + "\n" for each in records).encode()
    large, small = bench.work / "agents-100.jsonl", bench.work / "agents-20.jsonl"
    large.write_bytes(text * round(100e6 / len(text)))
    small.write_bytes(text * round(20e6 / len(text)))

    folder, out = bench.tokenizer("qwen3"), bench.work / "agents.store"
    tokenizer, speeds = AutoTokenizer.from_pretrained(folder), defaultdict(list)
    for _ in range(RUNS):
        speeds["peer"].append(trl_peer.prepare(small, tokenizer, bench.work).speed)
        for install in bench.installs:
            seconds = bench.build_once(install, large, out, "--tokenizer", folder)
            speeds[install].append(_speed(large, seconds))
    _check(tokenloom.open(out), large, _through_transformers(folder), count=100)
    for install in bench.installs:
        ours, peer = (statistics.median(speeds[each]) for each in (install, "peer"))
        bench.ratio(f"Build agent conversations, qwen3, {install}", ours, peer, "MB/s", 10)
    shutil.rmtree(out)


def _folder(bench: Bench, name: str) -> Path:
    if name != "SmolLM2":
        return bench.tokenizer(name)
    return Path(snapshot_download(SMOLLM2, allow_patterns=["*.json", "*.txt"]))


def _in_turns(bench: Bench, name: str, tokenizer, flags, peer: Callable[[], float], target: int):
    """All run in turns, so that they meet the machine in the same mood. Gives a store."""
    source = bench.corpus(200)
    outs = {install: bench.work / f"{install}.store" for install in bench.installs}
    peers, whole, alone = [], defaultdict(list), defaultdict(list)
    for _ in range(RUNS):
        peers.append(peer())
        for install, command in bench.installs.items():
            arguments = source, outs[install], "--tokenizer", tokenizer, *flags
            whole[install].append(bench.build_once(install, *arguments))
            python = command.with_name("python")
            alone[install].append(float(output_of(python, "-c", _ENGINE, source, tokenizer)))
    core, full = map(tokenloom.open, outs.values())
    _check_alike(core, full, source)
    for install in bench.installs:
        ours, engine = (_speed(source, statistics.median(each[install])) for each in (whole, alone))
        bench.ratio(
            f"Build chat, {name}, {install}", ours, statistics.median(peers), "MB/s", target
        )
        bench.ratio("… against tokenizing alone", ours, engine, "MB/s", None)
    return full


def _check_alike(core, full, source: Path) -> None:
    """Only on text that NFC would change do the two versions of `tokenizers` differ themselves."""
    if core.fingerprint == full.fingerprint:
        return
    lines = source.read_bytes().splitlines()
    for one, other in zip(core, full, strict=True):
        is_same = all(np.array_equal(one[key], other[key]) for key in ("input_ids", "labels"))
        if not is_same and unicodedata.is_normalized("NFC", lines[one["line"] - 1].decode()):
            raise AssertionError(f"The installs differ on line {one['line']}")


def _through_transformers(folder: Path) -> Callable[[list[dict]], list[int]]:
    """The ids are those of the file, since transformers changes SmolLM2's on loading."""
    render = partial(AutoTokenizer.from_pretrained(folder).apply_chat_template, tokenize=False)
    reference = tokenizers.Tokenizer.from_file(str(folder / "tokenizer.json"))
    return lambda messages: reference.encode(render(messages), add_special_tokens=False).ids


def _check(store, source: Path, encode, count: int = _CHECKED) -> None:
    """Fail unless every line is there, and lines from all over have the reference's examples.

    Those are conversations up to some reply. Among them, each reply has one run of labels.
    """
    lines = source.read_bytes().splitlines()
    report = store.report
    if (kept := report["records"] - report["rejected"] - report["filtered"]) != len(lines):
        raise AssertionError(f"{kept:,} of {len(lines):,} records were kept")
    for line in range(1, len(lines) + 1, len(lines) // count):
        messages = json.loads(lines[line - 1])["messages"]
        ends = [end for end, each in enumerate(messages, 1) if each["role"] == "assistant"]
        wanted, runs = [encode(messages[:end]) for end in ends], 0
        number = bisect_left(store, line, key=itemgetter("line"))
        while number < len(store) and (example := store[number])["line"] == line:
            if example["input_ids"].tolist() not in wanted:
                raise AssertionError(f"The ids of line {line} are not the reference's")
            runs += np.count_nonzero(np.diff((example["labels"] != -100).astype(int)) == 1)
            number += 1
        if runs != len(ends):
            raise AssertionError(f"Line {line} has {len(ends)} replies, and {runs} runs of labels")


def _speed(source: Path, seconds: float) -> float:
    return source.stat().st_size / 1e6 / seconds
