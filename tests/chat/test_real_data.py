import json

import pytest

from tests.support import SMOLLM2, codes, marked, real_data, tokens, vocabularies
from tests.support.stock_templates import stock_templates

SYSTEM = "You are a helpful AI assistant named SmolLM, trained by Hugging Face"


@pytest.mark.slow
def test_gsm8k_has_the_references_ids_and_its_answers_as_labels(build):
    path = real_data("chat/gsm8k_train.jsonl")
    rows = [json.loads(line) for line in path.read_bytes().splitlines()]
    reference = vocabularies.reference(vocabularies.from_hub(SMOLLM2))
    turns = [
        (("system", SYSTEM), ("user", row["question"]), ("assistant", row["answer"]))
        for row in rows
    ]
    texts = [
        "".join(f"<|im_start|>{who}\n{said}<|im_end|>\n" for who, said in each) for each in turns
    ]
    found = tokens(build(path, tokenizer=SMOLLM2))
    assert [ids for ids, _ in found] == [each.ids for each in reference.encode_batch(texts)]
    for row, (_, labels) in zip(rows, found, strict=True):
        labelled = [label for label in labels if label != -100]
        assert reference.decode(labelled, skip_special_tokens=False) == row["answer"] + "<|im_end|>"


@pytest.fixture
def stock():
    pytest.importorskip("trl")
    return stock_templates()


@pytest.mark.parametrize(
    ("file", "count"), [("glaive_toolcall_en_demo.json", 300), ("drone_training.jsonl", 103)]
)
def test_tool_call_files_build_whole_under_qwen_2_5(build, stock, file, count):
    store = build(real_data(f"chat/{file}"), chat_template=stock["qwen2_5"])
    assert (store.report["records"], len(store)) == (count, count)
    assert any('⟦<tool_call>\n{"name": ' in text for text in marked(store))


def test_reasoning_is_labelled_under_qwen_3(build, stock):
    path = real_data("chat/reason_tool_use_demo_50.jsonl")
    store = build(path, chat_template=stock["qwen3"])
    assert len({example["line"] for example in store}) == store.report["records"] == 50
    labelled = [part.split("⟧")[0] for text in marked(store) for part in text.split("⟦")[1:]]
    rows = map(json.loads, path.read_bytes().splitlines())
    replies = [m for row in rows for m in row["messages"] if m["role"] == "assistant"]
    for reply, text in zip(replies, labelled, strict=True):
        assert text.startswith(f"<think>\n{reply['content'][0]['value'].strip(chr(10))}\n</think>")


def test_preference_data_is_refused_by_name_until_a_side_is_chosen(build, refusal):
    path = real_data("chat/dpo_en_demo.json")
    assert set(codes(refusal(path, task="chat"))) == {"preference-data"}
    store, rows = build(path, reply="chosen"), json.loads(path.read_bytes())
    for row, text in zip(rows, marked(store), strict=True):
        assert text.endswith(f"⟦{row['chosen']['value']}<|im_end|>⟧\n")
