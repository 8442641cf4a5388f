import json
import random

import pytest

import tokenloom
from tests.support import GPT2, codes, tokens

BERT = "google-bert/bert-base-cased"
WORDS = ["Visit", "Zorvania", ",", "don't", "naïve", "東京", "3.14"]


def tagged(words, tags, **more):
    split = (part.split() if isinstance(part, str) else part for part in (words, tags))
    return dict(zip(("tokens", "ner_tags"), split, strict=True)) | more


def named(store):
    return [[store.label_names[n] for n in labels if n != -100] for _, labels in tokens(store)]


@pytest.mark.parametrize(
    "name",
    [BERT, GPT2, "FacebookAI/roberta-base", "FacebookAI/xlm-roberta-base", "google-t5/t5-small"],
)
@pytest.mark.slow
def test_ids_and_word_ids_are_those_of_transformers(build, name):
    transformers = pytest.importorskip("transformers")
    reference = transformers.AutoTokenizer.from_pretrained(name, add_prefix_space=True)
    expected = reference(WORDS, is_split_into_words=True)
    (example,) = build([tagged(WORDS, ["O"] * 6 + ["B-X"])], tokenizer=name)
    word_ids = [-1 if word is None else word for word in expected.word_ids()]
    assert (example["input_ids"].tolist(), example["word_ids"].tolist()) == (
        expected["input_ids"],
        word_ids,
    )
    firsts = [word_ids.index(word) for word in range(7)]
    assert [place for place, label in enumerate(example["labels"]) if label != -100] == firsts


def test_a_slow_tokenizer_that_marks_continuation(build, tmp_path):
    transformers = pytest.importorskip("transformers")
    (tmp_path / "vocab.txt").write_text("lo@@ 1\nom 1\na 1\n")
    (tmp_path / "bpe.codes").write_text("l o 1\no m</w> 1\n")
    tokenizer = transformers.PhobertTokenizer(
        str(tmp_path / "vocab.txt"), str(tmp_path / "bpe.codes")
    )
    (example,) = build([tagged("a loom a", "O B-X O")], tokenizer=tokenizer)
    assert tokenizer.convert_ids_to_tokens(example["input_ids"]) == [
        "<s>",
        "a",
        "lo@@",
        "om",
        "a",
        "</s>",
    ]
    assert example["word_ids"].tolist() == [-1, 0, 1, 1, 2, -1]


def test_the_first_piece_takes_the_label_or_all_continue_it(build):
    rows = [tagged("a bcd", "O B-LOC", id=7)]
    assert tokens(build(rows))[0][1] == [0, -100, 1, -100, -100, -100]
    assert named(build(rows, label_pieces="all")) == [
        ["O", "O", "B-LOC", "I-LOC", "I-LOC", "I-LOC"]
    ]
    assert build(rows)[0]["id"] == "7"


def test_a_word_with_no_pieces_is_unknown_and_a_special_token_is_text(build):
    store = build([tagged(["\u200b", "", "[SEP]"], "B-X O B-Y")], tokenizer=BERT)
    ids = tokens(store)[0][0]
    assert (ids[:3], ids.count(102), named(store)) == ([101, 100, 100], 1, [["B-X", "O", "B-Y"]])


@pytest.mark.parametrize(
    "tags",
    [
        "B-PER I-PER B-PER O B-A-B",
        "I-PER I-PER B-PER O I-A-B",
        "B-PER E-PER S-PER O S-A-B",
        "B-PER L-PER U-PER O U-A-B",
    ],
)
def test_every_scheme_gives_iob2_with_o_first_and_types_in_order(build, tags):
    store = build(iter([tagged("a b c d e", tags)]))
    assert store.label_names == ["O", "B-A-B", "I-A-B", "B-PER", "I-PER"]
    assert named(store) == [["B-PER", "I-PER", "B-PER", "O", "B-A-B"]]
    assert "ill-formed-tags" not in codes(store.findings)


def test_plain_classes(build):
    store = build([tagged("a b", "VERB NOUN")])
    assert (store.label_names, named(store)) == (["O", "NOUN", "VERB"], [["VERB", "NOUN"]])


@pytest.mark.parametrize(
    ("tags", "word"), [("B-X O I-X", 3), ("B-X I-Y O", 2), ("S-X B-X O", 3), ("O E-X S-X", 2)]
)
def test_an_ill_formed_sequence_is_a_warning_with_its_place(build, tags, word):
    found = [
        f for f in build([tagged("a", "O"), tagged("a b c", tags)]).findings if f.level == "warning"
    ]
    assert [(f.code, f.line) for f in found] == [("ill-formed-tags", 2)]
    assert found[0].message.startswith(f"word {word},")


def test_labels_name_numbers_set_ids_or_come_from_a_store(build, refusal):
    names = ["B-X", "O", "I-X", "B-Y"]
    first = build([tagged("a b", [1, 0])], labels=",".join(names))
    assert (first.label_names, named(first)) == (names, [["O", "B-X"]])
    for labels in (first, first.path):
        assert tokens(build([tagged("a b", "O B-X")], labels=labels)) == tokens(first)
    assert codes(refusal([tagged("a", "O"), tagged("a", [1])])) == ["unknown-label"]
    assert codes(refusal([tagged("a", "B-Z")], labels=names)) == ["unknown-label"]
    with pytest.raises(tokenloom.UsageError, match="--labels"):
        tokenloom.Loader([first, build([tagged("a", "B-X")])])


def test_class_labels_and_a_data_set_by_name_configuration_and_split(build, tmp_path):
    datasets = pytest.importorskip("datasets")
    tags = datasets.List(datasets.ClassLabel(names=["B-X", "O"]))
    features = datasets.Features(
        {"tokens": datasets.List(datasets.Value("string")), "ner_tags": tags}
    )
    made = {}
    for config, split, numbers in (
        ("en", "train", [1, 1]),
        ("en", "test", [0, 0]),
        ("de", "test", [1, 0]),
    ):
        data = datasets.Dataset.from_list([tagged("a b", numbers)], features)
        data.to_parquet(path := tmp_path / "set" / f"{config}-{split}.parquet")
        made.setdefault(config, []).append({"split": split, "path": path.name})
    configs = [{"config_name": name, "data_files": files} for name, files in made.items()]
    (tmp_path / "set" / "README.md").write_text(f"---\nconfigs: {json.dumps(configs)}\n---\n")
    for source in (f"hf:{tmp_path / 'set'}:de@test", data, path):
        assert named(build(source)) == [["O", "B-X"]]
    assert named(build(f"hf:{tmp_path / 'set'}:en")) == [["O", "O"]]


@pytest.mark.parametrize("limit", [2, 5, 16, 40])
def test_windows_overlap_and_label_each_word_once(build, limit):
    rng = random.Random(limit)
    words = ["x" * rng.choice([1, 1, 2, 3, 9]) for _ in range(60)]
    store = build([tagged(words, [f"C{n:02}" for n in range(60)])], max_length=limit)
    assert max(store.lengths) <= limit
    assert [tag for window in named(store) for tag in window] == [f"C{n:02}" for n in range(60)]
    for example in store:
        labelled = example["labels"] != -100
        assert (example["labels"][labelled] - 1 == example["word_ids"][labelled]).all()
    assert limit < 16 or store.report["tokens"] > sum(len(word) + 1 for word in words)


def test_the_models_own_limit_is_the_default(build):
    store = build([tagged(["word"] * 1200, ["O"] * 1199 + ["B-X"])], tokenizer=BERT)
    assert (max(store.lengths), store.report["targets"]) == (512, 1200)


def test_the_loader_pads_tags_unshifted_and_will_not_pack_them(build):
    store = build([tagged("a b", "B-X O"), tagged("a", "B-X")])
    (batch,) = tokenloom.Loader(store, batch_size=2, shuffle=False)
    assert batch["labels"].tolist() == [[1, -100, 0, -100], [1, -100, -100, -100]]
    assert (batch.step_targets, batch.flat().y[batch.flat().y_mask].tolist()) == (3, [1, 0, 1])
    with pytest.raises(tokenloom.UsageError, match="packed"):
        tokenloom.Loader(store, 8, batching="pack")


def test_a_file_of_labels_may_be_under_the_home_folder(build, tmp_path, monkeypatch):
    monkeypatch.setenv("HOME", str(tmp_path))
    (tmp_path / "labels.txt").write_text("B-X\nO\n")
    assert build([tagged("a b", "O B-X")], labels="~/labels.txt").label_names == ["B-X", "O"]
