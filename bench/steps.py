"""One way of training, timed in a process of its own: `python -m bench.steps SETTINGS_AS_JSON`."""

import copy
import json
import math
import re
import sys
import tempfile
import time
import warnings
from pathlib import Path

import datasets
import torch
import transformers
import trl

import tokenloom
from tokenloom.objectives import DPO

SHAPE = {
    "hidden_size": 256,
    "intermediate_size": 768,
    "num_hidden_layers": 2,
    "num_attention_heads": 4,
    "num_key_value_heads": 2,
    "head_dim": 64,
    "tie_word_embeddings": True,
}
FASTEST = {"use_cpu": True, "bf16": False, "gradient_checkpointing": False, "report_to": []}


def small_model(vocabulary: int):
    torch.manual_seed(0)
    return transformers.Qwen3ForCausalLM(transformers.Qwen3Config(vocab_size=vocabulary, **SHAPE))


def ours(model, store, loader, plain=False):
    """The batches, and the function that takes a step on one. `plain` leaves that to the model."""
    batches = tokenloom.Loader(store, **loader, tensors="torch")
    return batches, lambda batch: (model(**batch).loss if plain else batch.loss(model)).backward()


def sft_trainer(model, source, tokenizer, template, **settings):
    processor = transformers.AutoTokenizer.from_pretrained(tokenizer)
    processor.chat_template = Path(template).read_text("utf-8")
    processor.eos_token = processor.pad_token = "<|im_end|>"
    scratch = tempfile.mkdtemp(dir=Path(source).parent)
    trainer = trl.SFTTrainer(
        model,
        trl.SFTConfig(scratch, assistant_only_loss=True, **FASTEST, **settings),
        train_dataset=datasets.Dataset.from_json(source, cache_dir=scratch),
        processing_class=processor,
    )
    return _steps_of(trainer)


def dpo(model, store, loader):
    batches = tokenloom.Loader(
        store, **loader, objective=DPO(copy.deepcopy(model)), tensors="torch"
    )
    return batches, lambda batch: batch.loss(model).backward()


def dpo_trainer(model, source, tokenizer, **settings):
    scratch = tempfile.mkdtemp(dir=Path(source).parent)
    trainer = trl.DPOTrainer(
        model,
        copy.deepcopy(model),
        trl.DPOConfig(scratch, max_length=None, **FASTEST, **settings),
        train_dataset=datasets.Dataset.from_json(source, cache_dir=scratch),
        processing_class=transformers.AutoTokenizer.from_pretrained(tokenizer),
    )
    return _steps_of(trainer)


def _steps_of(trainer):
    def step(batch):
        trainer.compute_loss(trainer.model, batch).backward()

    return trainer.get_train_dataloader(), step


WAYS = {"ours": ours, "sft_trainer": sft_trainer, "dpo": dpo, "dpo_trainer": dpo_trainer}


def megabytes(name: str) -> float:
    return int(re.search(rf"{name}:\s*(\d+)", Path("/proc/self/status").read_text())[1]) / 1e3


def measure(way: str, vocabulary: int, give_up: float = math.inf, **settings) -> dict[str, float]:
    """One pass, forward and backward. The memory is the most beyond that held before it.

    It stops early once it has taken `give_up` seconds.
    """
    model = small_model(vocabulary).train()
    batches, step = WAYS[way](model, **settings)
    Path("/proc/self/clear_refs").write_text("5")  # Starts the peak afresh.
    sizes, before, start = [], megabytes("VmRSS"), time.perf_counter()
    embeddings = model.get_input_embeddings()
    # Only a trial runs without gradients.
    embeddings.register_forward_hook(
        lambda _, ids, out: sizes.append(ids[0].numel() * out.requires_grad)
    )
    for batch in batches:
        step(batch)
        model.zero_grad()
        if time.perf_counter() - start > give_up:
            break
    return {
        "seconds": time.perf_counter() - start,
        "megabytes": megabytes("VmHWM") - before,
        "tokens": sum(sizes),
    }


if __name__ == "__main__":
    warnings.simplefilter("ignore")
    datasets.disable_progress_bars()
    transformers.logging.set_verbosity_error()
    print(json.dumps(measure(**json.loads(sys.argv[1]))))
