"""Programs written against release 0.1.0, which use what the manual offers beyond the exports."""

import inspect
import json

import pytest

import tokenloom
from tests.support import chat, marked, python
from tests.support.stores import conversations, tiny_model

WITH_A_TASK = """
import sys
import tokenloom

class Word(tokenloom.Record):
    word: str

def spell_backwards(record, tokenizer):
    ids = tokenizer.encode([record.word + "=", record.word[::-1]])
    if not record.word.isalpha():
        raise tokenloom.BadRecord("not-a-word", "it is no word")
    prompt, answer = ids[0].tolist(), ids[1].tolist() + tokenizer.eos_ids[:1]
    yield {"input_ids": prompt + answer, "labels": [-100] * len(prompt) + answer}

tokenloom.register_task("backwards", spell_backwards, pack=True)
tokenloom.register_dialect(
    "words", task="backwards", matches=lambda row: "word" in row, parse=lambda r: Word(r["word"])
)
rows = [{"word": "loom"}, {"word": "4"}, {"word": "weft"}]
tokenloom.build(rows, tokenizer=sys.argv[1], out=sys.argv[2], on_error="skip")
"""


def test_a_registered_task_builds_a_store_that_opens_without_it(small, tmp_path):
    assert python("-c", WITH_A_TASK, small, tmp_path / "words.store").stderr == ""
    store = tokenloom.open(tmp_path / "words.store")
    assert marked(store) == ["loom=⟦mool</s>⟧", "weft=⟦tfew</s>⟧"]
    assert [(each.code, each.line) for each in store.findings] == [("not-a-word", 2)]
    (batch,) = tokenloom.Loader(store, 32)
    assert batch.packed


def test_the_methods_of_a_tokenizer(build, small):
    """In the small vocabulary, byte b is b + 3."""
    tokenizer = build([chat("a", "b")]).tokenizer
    encoded = tokenizer.encode(["ab", "</s>"])
    assert (len(encoded), encoded[0].tolist(), encoded[1].tolist()) == (2, [100, 101], [2])
    assert (encoded.values.tolist(), encoded.lengths.tolist()) == ([100, 101, 2], [2, 1])
    assert tokenizer.encode_literal(["<s>"])[0].tolist() == [63, 118, 65]
    assert tokenizer.encode_in(None, ["<s>"], literal=False)[0].tolist() == [1]
    assert tokenizer.decode([100, 2]) == "a</s>"
    assert tokenizer.token_texts([100, 2]) == ["a", "</s>"]
    assert (tokenizer.name, len(tokenizer.pieces), tokenizer.pieces[2]) == (str(small), 261, "</s>")
    assert (tokenizer.special["<|im_end|>"], tokenizer.named["bos_token"]) == (260, "<s>")
    assert (tokenizer.eos_ids, tokenizer.require_eos()) == ([2, 260], 2)
    assert (tokenizer.pad_id, tokenizer.unknown_id, tokenizer.mask_id) == (0, 0, None)
    assert (tokenizer.id_of("a"), tokenizer.single_id("a")) == (100, 100)
    assert (tokenizer.frame, tokenizer.max_length) == (([], []), None)


def test_the_result_of_check(small):
    checked = tokenloom.check([chat("a", "b"), chat("a", "b"), chat("a")], tokenizer=small)
    counts = {"task": "chat", "records": 3, "rejected": 1, "filtered": 0, "examples": 2}
    counts |= {"tokens": 46, "targets": 4, "extra_tokens": 0}
    assert counts.items() <= checked.summary.items() <= checked.report.items()
    assert (checked.ok, checked.detected) == (False, "OpenAI records in Python objects")
    places = [("nothing-to-train", 3), ("duplicate", 2)]
    assert [(each.code, each.line) for each in checked.findings] == places
    assert list(checked.lazy_findings) == checked.findings
    assert [(each["code"], each["line"]) for each in checked.report["findings"]] == places


def test_loader_trainer(build, tmp_path):
    transformers = pytest.importorskip("transformers")
    from tokenloom.integrations.trainer import STATE_FILE, LoaderTrainer

    assert issubclass(LoaderTrainer, transformers.Trainer)
    theirs = inspect.signature(transformers.Trainer).parameters
    assert list(inspect.signature(LoaderTrainer).parameters)[: len(theirs)] == list(theirs)
    store = build(conversations(12))
    loader = tokenloom.Loader(store, 128, 2, accumulate=2)
    arguments = transformers.TrainingArguments(
        tmp_path, max_steps=1, gradient_accumulation_steps=2, use_cpu=True, disable_tqdm=True
    )
    trainer = LoaderTrainer(
        tiny_model(), arguments, train_dataset=loader, eval_dataset=tokenloom.Loader(store, 128)
    )
    assert trainer.train().global_step == 1
    assert trainer.evaluate()["eval_loss"] > 0
    assert STATE_FILE == "loader_state.json"
    assert json.loads((tmp_path / "checkpoint-1" / STATE_FILE).read_text()) == loader.state_dict()
