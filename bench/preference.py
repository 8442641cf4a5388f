"""Preparing pairs, and an epoch of DPO, beside TRL's `DPOTrainer`."""

import json
import statistics
import tempfile
import time
from pathlib import Path

import datasets
import transformers
import trl

import tokenloom
from bench.common import RUNS, SMOLLM2, Bench
from bench.steps import FASTEST
from bench.training import compare, fastest, timed

_TRAINED = slice(0, None, 8)


def training(bench: Bench) -> None:
    source = bench.work / "some-pairs.jsonl"
    tokenloom.convert(bench.public("chat/dpo_en_demo.json"), to="trl", out=source)
    source.write_bytes(b"".join(source.read_bytes().splitlines(keepends=True)[_TRAINED]))
    tokenizer = transformers.AutoTokenizer.from_pretrained(SMOLLM2)
    store = tokenloom.build(source, tokenizer=tokenizer, out=bench.work / "some-pairs")
    ours = timed(
        "dpo", len(tokenizer), store=store.path, loader={"seq_len": 5120, "overflow": "error"}
    )
    choices = [{"per_device_train_batch_size": rows} for rows in (1, 2)]
    peer = fastest("dpo_trainer", len(tokenizer), choices, source=source, tokenizer=SMOLLM2)
    compare(
        bench,
        "An epoch of DPO, against `DPOTrainer` at its fastest",
        ours,
        peer,
        speed=4,
        memory=0.5,
    )


def preparing(bench: Bench) -> None:
    large, small = _pairs(bench, 200), _pairs(bench, 20)
    flags, store = ("--tokenizer", SMOLLM2), bench.work / "pairs.store"
    rounds = [
        [
            *(
                large.stat().st_size / 1e6 / bench.build_once(name, large, store, *flags)
                for name in bench.installs
            ),
            _trl_speed(small, bench.work),
        ]
        for _ in range(RUNS)
    ]
    *ours, peer = map(statistics.median, zip(*rounds, strict=True))
    for name, speed in zip(bench.installs, ours, strict=True):
        bench.ratio(f"Build pairs, SmolLM2, {name}", speed, peer, "MB/s", 20)


def _pairs(bench: Bench, megabytes: int) -> Path:
    """Text that never repeats. Every fifth conversation is broken up for rejected answers."""
    chats, path = bench.corpus(megabytes), bench.work / f"pairs-{megabytes}.jsonl"
    conversations = [json.loads(line)["messages"] for line in chats.read_bytes().splitlines()]
    spare = [turn["content"] for turns in conversations[::5] for turn in turns]
    del conversations[::5]
    with path.open("w", encoding="utf-8") as file:
        for (*prompt, chosen), text in zip(conversations, spare, strict=False):
            pair = {"prompt": prompt, "chosen": [chosen], "rejected": [chosen | {"content": text}]}
            file.write(json.dumps(pair, ensure_ascii=False) + "\n")
    return path


class _TimedTrainer(trl.DPOTrainer):
    def _prepare_dataset(self, *args, **keywords):
        start = time.perf_counter()
        prepared = super()._prepare_dataset(*args, **keywords)
        self.seconds = time.perf_counter() - start
        return prepared


def _trl_speed(source: Path, work: Path) -> float:
    """MB/s of loading and preparing in two processes, without imports or the models' set-up."""
    datasets.disable_progress_bars()
    transformers.logging.set_verbosity_error()
    scratch, start = tempfile.mkdtemp(dir=work), time.perf_counter()
    data = datasets.Dataset.from_json(str(source), cache_dir=scratch)
    loading = time.perf_counter() - start
    tokenizer = transformers.AutoTokenizer.from_pretrained(SMOLLM2)
    sizes = {
        "hidden_size": 8,
        "intermediate_size": 8,
        "num_attention_heads": 1,
        "num_hidden_layers": 1,
    }
    models = (
        transformers.LlamaForCausalLM(transformers.LlamaConfig(vocab_size=len(tokenizer), **sizes))
        for _ in range(2)
    )
    settings = trl.DPOConfig(scratch, max_length=None, dataset_num_proc=2, **FASTEST)
    trainer = _TimedTrainer(*models, settings, train_dataset=data, processing_class=tokenizer)
    return source.stat().st_size / 1e6 / (loading + trainer.seconds)
