import pytest

from tests.support import chat, codes, vocabularies

T5 = "google-t5/t5-small"


def test_hindi_targets_under_t5_are_warned_of_with_their_share(build):
    pair = {"source_text": "Good day", "target_text": "शुभ दिन मित्र"}
    store = build([pair], tokenizer=T5, layout="seq2seq")
    labels, (finding,) = store[0]["labels"].tolist(), store.findings
    assert (finding.level, finding.code, finding.count) == ("warning", "unknown-token", 3)
    assert f"{100 * labels.count(2) / len(labels):.3g}% of the labels" in finding.message


@pytest.mark.parametrize(
    "row",
    [
        {"text": "a ж"},
        chat("a", "ж"),
        {"source_text": "ж", "target_text": "a"},
        {"tokens": ["ж"], "tags": ["B-X"]},
        {"question": "ж _", "options": ["a", "b"], "answer": "a"},
    ],
)
def test_every_task_counts_them(build, tmp_path, row):
    content = vocabularies.definition(("<|im_start|>", "<|im_end|>"), pre_tokenizer=None)
    content["model"]["unk_token"] = "<pad>"
    store = build(
        [row], tokenizer=vocabularies.save(tmp_path / "t", content), chat_template="plain"
    )
    (finding,) = [each for each in store.findings if each.code == "unknown-token"]
    assert (finding.level, finding.count) == ("warning", store[0]["input_ids"].tolist().count(0))


def test_a_few_are_only_a_note(build):
    store = build([{"text": "word " * 200}, {"text": "ж"}], tokenizer=T5)
    assert [(each.level, each.line) for each in store.findings] == [("note", 2)]
    assert codes(build([{"text": "ж"}]).findings) == []
