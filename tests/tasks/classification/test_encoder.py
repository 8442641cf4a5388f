import pyarrow.parquet as pq
import pytest

import tokenloom
from tests.support import codes, write_lines

BERT, ROBERTA = "google-bert/bert-base-cased", "FacebookAI/roberta-base"
TASK = {"task": "classification"}
SHORT, LONG = "A fine loom.", "The warp broke twice before noon, and once more after it."


def named(store):
    return [store.label_names[each["labels"]] if each["labels"] >= 0 else None for each in store]


@pytest.mark.parametrize("max_length", [None, 11, 12, 22])
@pytest.mark.parametrize("name", [BERT, ROBERTA, "google-t5/t5-small", "openai-community/gpt2"])
@pytest.mark.slow
def test_ids_and_types_are_the_tokenizers_own(build, name, max_length):
    reference = pytest.importorskip("transformers").AutoTokenizer.from_pretrained(name)
    rows = [
        {"text": SHORT},
        {"sentence": LONG},
        {"sentence1": SHORT, "sentence2": LONG},
        {"premise": LONG, "hypothesis": SHORT},
        {"premise": LONG, "hypothesis": LONG},
    ]
    store = build(
        [row | {"label": "a"} for row in rows], tokenizer=name, max_length=max_length, **TASK
    )
    for row, example in zip(rows, store, strict=True):
        expected = reference(*row.values(), truncation=bool(max_length), max_length=max_length)
        assert example["input_ids"].tolist() == expected["input_ids"]
        assert list(example.get("token_type_ids", [])) == expected.get("token_type_ids", [])
    assert codes(store.findings) == ["truncated"] * bool(max_length)


def test_only_when_asked_for(build, refusal):
    assert "--task classification" in refusal([{"premise": "a", "hypothesis": "b"}])[0].message
    assert build([{"text": "a", "label": "b"}]).task == "text"


@pytest.mark.parametrize(
    ("labels", "options", "names", "expected"),
    [
        (["b", "a", -1], {}, ["a", "b"], ["b", "a", None]),
        ([1, 0.0, "no", "1"], {"labels": "no,yes"}, ["no", "yes"], ["yes", "no", "no", "yes"]),
        (["10", "2", " 2.0", "-1"], {}, ["2", "10"], ["10", "2", "2", None]),
        ([0, "1"], {"labels": "1,0"}, ["1", "0"], ["0", "1"]),
        ([True, False], {}, ["false", "true"], ["true", "false"]),
        ([-1, -1], {}, [], [None, None]),
    ],
)
def test_labels_as_people_write_them(build, labels, options, names, expected):
    store = build([{"text": "a", "label": each} for each in labels], **options, **TASK)
    assert (store.label_names, named(store)) == (names, expected)
    assert store.targets.tolist() == [each is not None for each in expected]


def test_a_class_label_names_its_numbers_and_keeps_its_order(build, tmp_path):
    datasets = pytest.importorskip("datasets")
    rows = datasets.Dataset.from_dict({"text": list("abc"), "topic": [2, 0, -1]})
    rows = rows.cast_column("topic", datasets.ClassLabel(names=["world", "sport", "arts"]))
    rows.to_parquet(tmp_path / "a.parquet")
    options = {"columns": {"label": "topic"}, **TASK}
    for source in rows, tmp_path / "a.parquet":
        store = build(source, **options)
        assert (store.label_names, named(store)) == (
            ["world", "sport", "arts"],
            ["arts", "world", None],
        )
    assert build(rows.select([2]), **options).label_names == ["world", "sport", "arts"]
    tokenloom.convert(rows, to="jsonl", out=tmp_path / "a.jsonl", **options)
    assert named(build(tmp_path / "a.jsonl", **TASK)) == ["arts", "world", None]
    assert named(build(rows, labels="arts,sport,world", **options)) == ["arts", "world", None]


def test_bad_records_are_named(refusal):
    rows = [
        {"text": "a", "label": "x"},
        {"text": "a", "label": 2},
        {"text": "a", "label": "z"},
        {"text": "a"},
        {"text": "a", "label": ["x"]},
        {"text": "a", "label": 0.5},
        {"premise": "a", "label": "x"},
    ]
    assert codes(refusal(rows, labels="x,y", **TASK)) == [
        *["unknown-label"] * 2,
        "missing-label",
        *["invalid-field"] * 2,
        "empty-text",
    ]
    assert "--labels" in refusal([{"text": "a", "label": 0}], **TASK)[0].message


def test_classes_that_are_spelled_nearly_alike_are_a_warning(build):
    store = build(
        [{"text": "a", "label": each} for each in ("Good", "good", "good.", "{bad}")], **TASK
    )
    assert [(each.code, each.line) for each in store.findings] == [
        ("similar-labels", 2),
        ("similar-labels", 3),
    ]


def test_a_number_is_never_both_a_name_and_a_place(refusal):
    assert codes(refusal([{"text": "a", "label": "0"}], labels="1,2,3", **TASK)) == [
        "unknown-label"
    ]


def test_labels_of_one_and_minus_one_are_a_warning(build):
    (finding,) = build([{"text": "a", "label": each} for each in ("1", "-1")], **TASK).findings
    assert (finding.level, finding.code, finding.line) == ("warning", "unlabelled", 2)


def test_equal_texts_are_duplicates_only_with_equal_labels(build):
    store = build([{"text": "a", "label": each} for each in "xyx"], dedupe=True, **TASK)
    assert (named(store), len(set(store.hashes))) == (["x", "y"], 1)


def test_a_table_is_batched_shown_exported_and_converted(build, tmp_path):
    path = write_lines(tmp_path / "a.csv", ["Sentence;LABEL", "ab;no", "c;yes", "def;-1"])
    store = build(path, **TASK)
    (batch,) = tokenloom.Loader(store, batch_size=4, shuffle=False)
    assert (batch["labels"].tolist(), batch.step_targets) == ([0, 1, -100, -100], 2)
    assert batch["attention_mask"].sum(axis=1).tolist() == [2, 1, 3, 0]
    assert "label: yes" in store[1]._repr_html_()
    assert "Row 3" in batch._repr_html_()
    tokenloom.export(store, to="parquet", out=tmp_path / "a.parquet")
    assert pq.read_table(tmp_path / "a.parquet")["labels"].to_pylist() == [0, 1, -100]
    tokenloom.convert(path, to="jsonl", out=tmp_path / "a.jsonl", **TASK)
    assert build(tmp_path / "a.jsonl", **TASK).fingerprint == store.fingerprint
