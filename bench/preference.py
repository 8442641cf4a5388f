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
from bench.training import compare, timed

_TRAINED = slice(0, None, 8)


def preference(bench: Bench) -> None:
    _preparing(bench)
    _training(bench)


def _real_pairs(bench: Bench) -> list[str]:
    source, out = bench.shared / "data/chat/dpo_en_demo.json", bench.work / "real-pairs.jsonl"
    tokenloom.convert(source, to="trl", out=out)
    return out.read_text("utf-8").splitlines(keepends=True)


def _training(bench: Bench) -> None:
    source = bench.work / "some-pairs.jsonl"
    source.write_text("".join(_real_pairs(bench)[_TRAINED]), "utf-8")
    tokenizer = transformers.AutoTokenizer.from_pretrained(SMOLLM2)
    store = tokenloom.build(source, tokenizer=tokenizer, out=bench.work / "some-pairs")
    ours = timed(
        "dpo", len(tokenizer), store=store.path, loader={"seq_len": 4096, "overflow": "error"}
    )
    peers = (
        timed(
            "dpo_trainer",
            len(tokenizer),
            source=source,
            tokenizer=SMOLLM2,
            per_device_train_batch_size=rows,
        )
        for rows in (1, 2, 4)
    )
    fastest = min(peers, key=lambda each: each["seconds"])
    compare(
        bench,
        "An epoch of DPO, against `DPOTrainer` at its fastest",
        ours,
        fastest,
        speed=4,
        memory=0.5,
    )


def _preparing(bench: Bench) -> None:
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
    """Real pairs over and over, each copy with a number of its own in every message."""
    rows, path = list(map(json.loads, _real_pairs(bench))), bench.work / f"pairs-{megabytes}.jsonl"
    with path.open("w", encoding="utf-8") as file:
        copy = 0
        while file.tell() < megabytes * 1e6:
            copy += 1
            for row in rows:
                numbered = {
                    key: [turn | {"content": f"{copy}. {turn['content']}"} for turn in turns]
                    for key, turns in row.items()
                }
                file.write(json.dumps(numbered, ensure_ascii=False) + "\n")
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
