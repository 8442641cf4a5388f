"""Stores whose examples have chosen lengths, and tiny models to run them through."""

import itertools
import random

import pytest

from tests.support import chat, system


def documents(lengths, seed=0):
    """Records that are `lengths` tokens long under the small tokenizer, EOS included."""
    rng = random.Random(seed)
    return [{"text": "".join(rng.choices("abcdefghij", k=length - 1))} for length in lengths]


def conversations(count, seed=0):
    rng = random.Random(seed)

    def said():
        return "".join(rng.choices("klmnopqrst", k=rng.randint(1, 14)))

    return [chat(*(said() for _ in range(rng.choice([2, 4])))) for _ in range(count)]


def segments(batch):
    """The (ids, labels) of each example in a batch, found from the arrays alone."""
    found = []
    for row, ids in enumerate(batch["input_ids"].tolist()):
        labels = batch["labels"][row].tolist()
        if "attention_mask" in batch:
            edges = [0, sum(batch["attention_mask"][row].tolist())]
        else:
            edges = [n for n, at in enumerate(batch["position_ids"][row].tolist()) if not at] + [
                len(ids)
            ]
        found += [(ids[a:b], labels[a:b]) for a, b in itertools.pairwise(edges) if any(ids[a:b])]
    return found


def tiny_model(kind="Llama", **more):
    torch, transformers = pytest.importorskip("torch"), pytest.importorskip("transformers")
    torch.manual_seed(0)
    sizes = {"vocab_size": 261, "hidden_size": 32, "intermediate_size": 64, "num_hidden_layers": 2}
    sizes |= {
        "num_attention_heads": 2,
        "num_key_value_heads": 2,
        "bos_token_id": 1,
        "eos_token_id": 2,
    }
    config = getattr(transformers, f"{kind}Config")(**sizes | more)
    return transformers.AutoModelForCausalLM.from_config(config)


def tagger(names):
    """A model that gives each token the class `names[byte % len(names)]`, with logit 2."""
    torch, transformers = pytest.importorskip("torch"), pytest.importorskip("transformers")
    sizes = {
        "hidden_size": 8,
        "intermediate_size": 8,
        "num_attention_heads": 1,
        "num_hidden_layers": 1,
    }
    config = transformers.BertConfig(vocab_size=261, id2label=dict(enumerate(names)), **sizes)
    model = transformers.BertForTokenClassification(config)

    def answer(_, args, inputs, output):
        output.logits = 2.0 * torch.nn.functional.one_hot(
            (inputs["input_ids"] - 3) % len(names), len(names)
        )

    model.register_forward_hook(answer, with_kwargs=True)
    return model


def contents(folder):
    return {p.relative_to(folder): p.read_bytes() for p in folder.rglob("*") if p.is_file()}


REWRITING = (
    "{% for m in messages %}<|im_start|>{{ m.role[0] }}"
    "{% if m.role == 'assistant' and loop.last %}?{% endif %}{{ m.content }}<|im_end|>{% endfor %}"
    "{% if add_generation_prompt %}<|im_start|>a{% endif %}"
)
"""Like Qwen 3's, it has a mark in the last reply alone, so each reply needs its own example."""


def dialogues(count, seed=0):
    """With one system prompt, and openings that are sometimes the same."""
    rng = random.Random(seed)

    def said():
        return "".join(rng.choices("kl", k=rng.choice([1, 1, 7])))

    return [
        chat(system("Be brief."), *(said() for _ in range(rng.choice([2, 4, 8]))))
        for _ in range(count)
    ]
