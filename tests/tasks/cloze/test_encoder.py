import json

import pytest

from tests.support import GPT2, codes, marked

BERT = "google-bert/bert-base-cased"


def item(question, options=("spoon", "fork"), answer="spoon"):
    return {"question": question, "options": list(options), "answer": answer}


@pytest.mark.parametrize(
    "row",
    [
        *(item(f"Stir with a {gap}.") for gap in ("<MASK>", "[MASK]", "<mask>", "___")),
        {"sentence": "Stir with a _.", "option1": "spoon", "option2": "fork", "answer": "1"},
        {"cloze_data": [item("Stir with a <MASK>.")]},
    ],
)
def test_every_spelling_gives_the_tokenizers_own_mask(build, row):
    store = build([row], tokenizer="FacebookAI/roberta-base")
    assert marked(store) == ["<s>Stir with a⟦<mask>⟧.</s>"]
    (example,) = store
    assert store.tokenizer.decode([example["labels"].max()]) == " spoon"
    assert (example["options"], example["answer"]) == (["spoon", "fork"], 0)


@pytest.mark.parametrize("indent", [None, 2])
def test_indicglues_file_is_one_object_that_lists_the_items(build, tmp_path, indent):
    rows = [item("यह एक <MASK> है।", ["घर", "नदी", "पेड़", "शहर"], "पेड़")] * 3
    content = {"params": {"language": "hi"}, "cloze_data": rows, "metadata": {"n": [1]}}
    (tmp_path / "hi.json").write_text(json.dumps(content, indent=indent))
    store = build(tmp_path / "hi.json", tokenizer=BERT)
    assert [(example["line"], example["answer"]) for example in store] == [(1, 2), (2, 2), (3, 2)]


def test_without_a_mask_token_the_store_keeps_each_side(build):
    store = build([item("Stir snake_case with a <MASK>.")], tokenizer=GPT2)
    assert (store[0]["before"], store[0]["after"]) == ("Stir snake_case with a ", ".")
    assert store.tokenizer.decode(store[0]["input_ids"]) == "Stir snake_case with a spoon."


@pytest.mark.parametrize(("before", "after"), [(900, 0), (0, 900), (900, 900), (3, 900)])
@pytest.mark.parametrize("filler", ["word ", "字"])
def test_the_window_moves_to_the_gap(build, before, after, filler):
    row = item(f"{filler * before}left <MASK> right {filler * after}", ["spoon", "xylophone"])
    store = build([row], tokenizer=BERT, max_length=32)
    assert "left⟦[MASK]⟧right" in marked(store)[0]
    # The longer option is three pieces, and must fit where the mask is.
    assert 24 <= store.lengths[0] <= 32 - 2


def test_a_missing_gap_or_answer_is_bad_and_several_gaps_are_a_warning(build):
    rows = [item("No gap."), item("A _.", answer="knife"), item("A <MASK> and a <MASK>.")]
    store = build(rows, tokenizer=BERT, on_error="skip")
    assert codes(store.findings) == ["missing-gap", "invalid-answer", "several-gaps"]
    assert marked(store) == ["[CLS] A⟦[MASK]⟧and a [MASK]. [SEP]"]


def test_an_item_with_a_blank_option_is_left_out_and_counted(build):
    rows = [item("A _.", ["spoon", ""]), item("A _."), item("No gap.", ["fork", " \u00a0"])]
    store = build([{"cloze_data": rows}])
    assert ([example["line"] for example in store], store.report["filtered"]) == ([2], 2)
    assert [each.line for each in store.findings if each.code == "blank-option"] == [1, 3]


def test_a_numbered_option_is_blank_unless_it_is_a_spare_column(build):
    lists = [["a", "b", "", ""], ["a", "b", "", "d"], ["", "b"], ["a", ""]]
    rows = [
        {"sentence": "A _.", "answer": 1, **{f"option{n}": each for n, each in enumerate(own, 1)}}
        for own in lists
    ]
    store = build(rows)
    assert [example["line"] for example in store] == [1]
    assert codes(store.findings) == ["blank-option"] * 3
