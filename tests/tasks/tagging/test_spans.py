"""Text with spans of characters."""

import csv
import json
import random
from itertools import pairwise

import pytest

import tokenloom
from tests.support import codes, write_lines

pytestmark = pytest.mark.once

TEXT = "Ann  left New York."
WORDS, TAGS = ["Ann", "left", "New", "York", "."], ["B-PER", "O", "B-LOC", "I-LOC", "O"]
SPANS = [[10, 18, "LOC"], [0, 3, "PER"]]
PLACES = [(0, 3), (4, 5), (5, 9), (10, 13), (14, 18), (18, 19)]
TOKENS = [{"start": start, "end": end} for start, end in PLACES]


def objects(*keys):
    return [dict(zip(keys, span, strict=True)) for span in SPANS]


def tagged(text, *spans, **more):
    (record,) = tokenloom.read([{"text": text, "label": list(spans), **more}], task="tagging")
    return " ".join(map("/".join, zip(record.words, record.tags, strict=True)))


def assert_is_the_sentence(build, source, **options):
    plain = [{"tokens": WORDS, "ner_tags": TAGS}]
    (record,), (expected,) = tokenloom.read(source, **options), tokenloom.read(plain)
    assert (record.words, record.tags, record.hash()) == (WORDS, TAGS, expected.hash())
    store, reference = build(source, **options), build(plain)
    assert [each for each in store.findings if each.level != "note"] == []
    for key in ("input_ids", "labels"):
        assert store[0][key].tolist() == reference[0][key].tolist()


@pytest.mark.parametrize(
    "marks",
    [
        {"label": SPANS, "entities": [], "Comments": []},
        {"labels": SPANS * 2},
        {"label": [[9, 18, "LOC"], ["0", 5.0, "PER"]]},
        {"entities": SPANS, "tokens": WORDS},
        {"entities": objects("start_offset", "end_offset", "label"), "relations": []},
        {"ents": objects("start", "end", "label"), "tokens": TOKENS, "spans": {}},
        {"spans": objects("start", "end", "label"), "tokens": TOKENS, "answer": "accept"},
    ],
)
def test_every_export_gives_the_same_ids_labels_and_hash(build, marks):
    assert_is_the_sentence(build, [{"text": TEXT, **marks}], task="tagging")


@pytest.mark.parametrize(
    ("name", "row", "end"),
    [
        ("a.iob", "{word}|{tag}", " "),
        ("a.txt", "{word}|X|{tag}", " "),
        ("a.conllu", "1\t{word}\t_\tX\t_\t_\t0\tdep\t_\tSpaceAfter=No|name={tag}", "\n"),
    ],
)
def test_so_do_the_files_of_words(build, tmp_path, name, row, end):
    items = (row.format(word=word, tag=tag) for word, tag in zip(WORDS, TAGS, strict=True))
    assert_is_the_sentence(build, write_lines(tmp_path / name, [end.join(items)]))


@pytest.mark.parametrize(("name", "delimiter"), [("a.csv", ","), ("a.tsv", "\t")])
def test_a_table_holds_spans_as_json_or_as_python_prints_them(tmp_path, name, delimiter):
    cells = [json.dumps(SPANS), list(map(tuple, SPANS)), objects("start", "end", "type"), ""]
    with open(path := tmp_path / name, "w", newline="") as file:
        rows = [("Text", "Entities"), *((TEXT, cell) for cell in cells)]
        csv.writer(file, delimiter=delimiter).writerows(rows)
    found = [record.tags for record in tokenloom.read(path, task="tagging")]
    assert found == [TAGS, TAGS, TAGS, ["O"] * 5]


@pytest.mark.parametrize("key", ["label", "ents", "spans"])
def test_without_the_task_it_is_text_with_a_warning(build, key):
    store = build([{"text": "Visit Oslo", key: [[6, 10, "LOC"]]}])
    (warning,) = [each for each in store.findings if each.level == "warning"]
    assert store.task == "text"
    assert "spans of characters, or the tags of words, pass --task tagging" in warning.message


@pytest.mark.parametrize(
    ("text", "span", "expected"),
    [
        ("Oslo's, e_4", [0, 4, "X"], "Oslo/B-X '/O s/O ,/O e/O _/O 4/O"),
        ("去東京のABC", [1, 3, "X"], "去/O 東/B-X 京/I-X の/O ABC/O"),
        ("ที่ไทย\u200bก", [3, 6, "X"], "ที่/O ไ/B-X ท/I-X ย/I-X ก/O"),
        ("नई दिल्ली में।", [0, 9, "X"], "नई/B-X दिल्ली/I-X में/O ।/O"),
        ("😀 Jose\u0301\r\nnon\u200cstop", [2, 7, "X"], "😀/O Jose\u0301/B-X non\u200cstop/O"),
    ],
)
def test_words_in_many_scripts(text, span, expected):
    assert tagged(text, span) == expected


def test_given_tokens_are_the_words():
    found = tagged("U.S. isn't", [0, 4, "X"], tokens=["U.S.", "is", "n't"])
    assert found == "U.S./B-X is/O n't/O"


@pytest.mark.filterwarnings("ignore:.*span-cuts-word")
def test_each_character_keeps_the_type_of_its_span():
    chance = random.Random(0)
    rows, expected = [], []
    for _ in range(300):
        text = "a" + "".join(chance.choices("ab1 \n.東\u0301", k=20))
        edges = sorted(chance.sample(range(len(text) + 1), 5))
        pairs = [pair for pair in pairwise(edges) if chance.random() < 0.7]
        spans = [[*pair, f"T{pair[0]}"] for pair in pairs if text[slice(*pair)].strip()]
        types = {at: kind for start, end, kind in spans for at in range(start, end)}
        rows.append({"text": text, "label": spans})
        expected.append([(each, types.get(at, "")) for at, each in enumerate(text) if each.strip()])
    for record, row, own in zip(tokenloom.read(rows, task="tagging"), rows, expected, strict=True):
        pairs = zip(record.words, record.tags, strict=True)
        assert [(each, tag[2:]) for word, tag in pairs for each in word] == own
        assert sum(tag.startswith("B-") for tag in record.tags) == len(row["label"])


@pytest.mark.parametrize("more", [{}, {"tokens": ["😀", "Oslos", "fjord"]}])
def test_a_span_that_cuts_a_word_splits_it_with_a_warning(build, more):
    rows = [{"text": "😀 Oslos fjord", "label": [[2, end, "LOC"]], **more} for end in (7, 6)]
    store = build(rows, task="tagging")
    (warning,) = [each for each in store.findings if each.level == "warning"]
    assert (warning.code, warning.line) == ("span-cuts-word", 2)
    assert "'Oslo' (LOC, 2 to 6) cuts the word 'Oslos'" in warning.message
    assert "two in JavaScript" in warning.message
    assert store[1]["words"] == ["😀", "Oslo", "s", "fjord"]


def test_reading_counts_the_sentences_with_a_cut_word():
    rows = [{"text": "Oslos fjord", "label": [[0, end, "LOC"]]} for end in (5, 4, 3)]
    with pytest.warns(tokenloom.TokenloomWarning, match=r":2: .* cuts a word: 2 .span-cuts-word"):
        list(tokenloom.read(rows, task="tagging"))


def test_unread_keys_are_named_beside_a_cut_word(build):
    store = build([{"text": "Oslos", "label": [[0, 4, "LOC"]], "by": "Ann"}], task="tagging")
    assert codes(store.findings) == ["span-cuts-word", "unread-keys"]


@pytest.mark.parametrize(
    ("marks", "code", "cause"),
    [
        ({"label": [[10, 18, "LOC"], [14, 18, "PER"]]}, "overlapping-spans", "'York' (PER"),
        ({"label": [[0, 3, "LOC"], [0, 3, "PER"]]}, "overlapping-spans", "'Ann' (LOC"),
        ({"label": [[10, 20, "LOC"]]}, "invalid-span", "text's 19 characters"),
        ({"label": [[-1, 3, "LOC"]]}, "invalid-span", "text's 19 characters"),
        ({"label": [[3, 3, "LOC"]]}, "invalid-span", "is empty"),
        ({"label": [[3, 5, "LOC"]]}, "invalid-span", "is blank"),
        ({"label": [[0, 2.5, "LOC"]]}, "invalid-span", "is not a span"),
        ({"label": [[0, 3, 7]]}, "invalid-span", "is not a span"),
        ({"label": ["positive"]}, "invalid-span", "is not a span"),
        ({"label": "positive"}, "invalid-span", "not spans"),
        ({"spans": [{"start": 5, "end": 9, "label": "X", "text": "Ann"}]}, "invalid-span", "left"),
        ({"label": [], "tokens": ["Ann", "went"]}, "invalid-field", "token 2, 'went'"),
        ({"label": [], "tokens": WORDS[:3]}, "invalid-field", "no token holds 'York.'"),
        ({"label": [], "tokens": TOKENS[1:]}, "invalid-field", "no token holds 'Ann'"),
        ({"marks": SPANS}, "mixed-tasks", "['text', 'marks']"),
        ({"label": [[0, 3, "X"]], "text": "e\u0301"}, "invalid-span", "accents apart"),
        ({"label": [], "text": " \u200b"}, "empty-text", "no words"),
    ],
)
def test_what_tags_cannot_hold_is_a_bad_record(refusal, marks, code, cause):
    (error,) = refusal([{"text": TEXT, **marks}], task="tagging")
    assert (error.code, error.line) == (code, 1)
    assert cause in error.message


def test_spacys_pairs_of_a_text_and_its_annotations(build):
    assert_is_the_sentence(build, [(TEXT, {"entities": SPANS})], task="tagging")


def test_columns_name_the_text_and_the_spans(build):
    columns = {"text": "data", "spans": "marks"}
    rows = [{"data": TEXT, "marks": SPANS}]
    assert_is_the_sentence(build, rows, task="tagging", columns=columns)


@pytest.mark.parametrize(
    ("marks", "name"),
    [
        ({"entities": [[0, 3, "X"]], "label": SPANS}, "label"),
        ({"ents": [], "spans": {"sc": objects("start", "end", "label")}}, "spans.sc"),
    ],
)
def test_a_second_layer_of_spans_is_a_warning_and_can_be_named(build, marks, name):
    rows = [{"text": TEXT, **marks}]
    (warning,) = build(rows, task="tagging").findings
    assert warning.level == "warning"
    assert "--columns spans=" in warning.message
    assert_is_the_sentence(build, rows, task="tagging", columns={"spans": name})


def test_a_texts_own_classes_are_neither_spans_nor_tags(build):
    rows = [{"text": TEXT, "entities": SPANS, "label": ["travel"], "tags": "news"}]
    labels = ["O", "B-LOC", "I-LOC", "B-PER", "I-PER"]
    assert_is_the_sentence(build, rows, task="tagging", labels=labels)


def test_only_what_prodigys_annotator_accepted_is_kept(build):
    wrong = {"start": 0, "end": 3, "label": "LOC", "answer": "reject"}
    rows = [{"text": TEXT, "answer": answer} for answer in ("accept", "reject", "ignore")]
    store = build([*rows, rows[0] | {"spans": [wrong]}], task="tagging")
    assert ([each["line"] for each in store], store.report["filtered"]) == ([1], 3)
    assert codes(store.findings).count("not-accepted") == 3


def test_spans_are_corrected_and_written_as_words(tmp_path):
    source = write_lines(tmp_path / "in.jsonl", [{"id": 7, "text": TEXT, "label": SPANS[:1]}])
    fix = {"file": "in.jsonl", "line": 1, "word": 0, "text": "Ann", "old": "O", "new": "B-PER"}
    stated = {"sources": {"in.jsonl": str(source)}, "options": {"task": "tagging"}}
    fixes = write_lines(tmp_path / "fixes.json", [stated | {"corrections": [fix]}])
    for to in ("jsonl", "conll"):
        tokenloom.convert(corrections=fixes, to=to, out=tmp_path / f"out.{to}")
        (record,) = tokenloom.read(tmp_path / f"out.{to}")
        assert (record.id, record.words, record.tags) == ("7", WORDS, TAGS)
