"""One way of training, timed in a process of its own: `python -m bench.steps SETTINGS_AS_JSON`."""

import json
import re
import sys
import tempfile
import time
import warnings
from pathlib import Path

import torch
import transformers

import tokenloom

SHAPE = {
    "hidden_size": 256,
    "intermediate_size": 768,
    "num_hidden_layers": 2,
    "num_attention_heads": 4,
    "num_key_value_heads": 2,
    "head_dim": 64,
    "tie_word_embeddings": True,
}


def small_model(vocabulary: int):
    torch.manual_seed(0)
    return transformers.Qwen3ForCausalLM(transformers.Qwen3Config(vocab_size=vocabulary, **SHAPE))


def ours(model, store, loader, plain=False):
    """The batches, and the function that takes a step on one. `plain` leaves that to the model."""
    batches = tokenloom.Loader(store, **loader, tensors="torch")
    return batches, lambda batch: (model(**batch).loss if plain else batch.loss(model)).backward()


def sft_trainer(model, source, tokenizer, template, **settings):
    import datasets
    from trl import SFTConfig, SFTTrainer

    datasets.disable_progress_bars()
    processor = transformers.AutoTokenizer.from_pretrained(tokenizer)
    processor.chat_template = Path(template).read_text("utf-8")
    processor.eos_token = processor.pad_token = "<|im_end|>"
    scratch = tempfile.mkdtemp(dir=Path(source).parent)
    fastest = {"use_cpu": True, "bf16": False, "gradient_checkpointing": False, "report_to": []}
    trainer = SFTTrainer(
        model,
        SFTConfig(scratch, assistant_only_loss=True, **fastest, **settings),
        train_dataset=datasets.Dataset.from_json(source, cache_dir=scratch),
        processing_class=processor,
    )
    return trainer.get_train_dataloader(), lambda batch: trainer.compute_loss(
        model, batch
    ).backward()


WAYS = {"ours": ours, "sft_trainer": sft_trainer}


def megabytes(name: str) -> float:
    return int(re.search(rf"{name}:\s*(\d+)", Path("/proc/self/status").read_text())[1]) / 1e3


def measure(way: str, vocabulary: int, **settings) -> dict[str, float]:
    """One pass, forward and backward. The memory is the most beyond that held before it."""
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
    return {
        "seconds": time.perf_counter() - start,
        "megabytes": megabytes("VmHWM") - before,
        "tokens": sum(sizes),
    }


if __name__ == "__main__":
    warnings.simplefilter("ignore")
    transformers.logging.set_verbosity_error()
    print(json.dumps(measure(**json.loads(sys.argv[1]))))
