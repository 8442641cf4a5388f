import csv
import io
import itertools
import random

import pytest

import tokenloom
from tests.support import GPT2, chat, codes, write_lines
from tests.support.wording import edited, jaccard, prose
from tokenloom.explorer import queries
from tokenloom.explorer.queries.duplicates import differences, surplus
from tokenloom.explorer.queries.examples import example_at
from tokenloom.explorer.queries.filters import Filters, columns_of
from tokenloom.explorer.queries.searching import Search

TEXTS = ["It's 50% off", "naïve CAFÉ", "x'; drop table examples; --", 'a_b "c"', "二つの猫", "axb"]


@pytest.mark.parametrize(
    "tokenizer", [GPT2, "google-bert/bert-base-multilingual-cased", "google-t5/t5-small"]
)
@pytest.mark.slow
def test_a_search_finds_what_plain_python_finds(build, tokenizer):
    store = build([{"text": text} for text in TEXTS], tokenizer=tokenizer)
    needles = ["it's", "%", "'; drop", "a_b", '"c"', "absent"]
    for needle in needles + ["naïve café", "の猫"] * ("t5" not in tokenizer):
        expected = [n for n, text in enumerate(TEXTS) if needle in text.lower()]
        assert queries.search(store, needle).rows["example"].to_pylist() == expected, needle


def test_filters_orders_and_pages(build, tmp_path):
    files = [
        write_lines(tmp_path / name, ["a" * n for n in (3, 9, 5, 7)])
        for name in ("a.txt", "it's.txt")
    ]
    options = {"file": str(files[1]), "lengths": (5, 10), "order": "longest"}
    rows, total = queries.search(build(files), "aa", limit=2, offset=1, **options)
    assert (total, rows["line"].to_pylist(), rows["example"].to_pylist()) == (3, [4, 3], [7, 6])


def test_the_source_record_is_given_only_while_it_is_unchanged(build, tmp_path):
    rows = [chat("a", "b", id=1), chat("c", "d", id=2)]
    store = build(path := write_lines(tmp_path / "a.jsonl", rows))
    assert queries.source_record(store, 1) == rows[1]
    write_lines(path, [rows[0], chat("c", "e", id=2)])
    assert [queries.source_record(store, n) for n in (0, 1)] == [rows[0], None]
    path.unlink()
    assert queries.source_record(store, 0) is None


def test_the_source_record_of_the_second_of_aligned_files(build, tmp_path):
    files = {
        name: str(write_lines(tmp_path / name, [name])) for name in ("a.en", "b.en", "a.de", "b.de")
    }
    store = build([files["a.en"], files["b.en"]], target=[files["a.de"], files["b.de"]])
    assert {"b.en", "b.de"} <= set(queries.source_record(store, 1).values())


@pytest.mark.slow
def test_a_search_finds_words_of_a_second_language(build):
    tokenizers = {"en": "google-bert/bert-base-cased", "de": GPT2}
    store = build(
        [{"text": "ein Webstuhl"}, {"text": "ein Faden"}], tokenizer=tokenizers, language="de"
    )
    assert queries.search(store, "ein Faden").rows["example"].to_pylist() == [1]


def test_duplicates_exact_and_near_despite_a_long_shared_prompt(build):
    said = [prose(n, 150) for n in range(100)]
    said += [said[3], said[3], edited(said[7], 1, random.Random(0))]
    prompt = prose("prompt", 500)
    store = build([chat("q", reply, system=prompt) for reply in said])
    assert queries.exact_duplicates(store).rows.to_pylist() == [
        {"copies": 3, "examples": [3, 100, 101]}
    ]
    (pair,) = queries.near_duplicates(store)[0].to_pylist()
    assert pair == {
        "first": 7,
        "second": 102,
        "similarity": pytest.approx(jaccard(said[7], said[102]), abs=0.05),
    }


@pytest.mark.parametrize("records", [[{"text": "a"}], [{"text": ""}, {"bad": 1}]])
def test_a_store_with_next_to_nothing_can_be_asked_anything(build, records):
    store = build(records, on_error="skip")
    assert queries.search(store, "a").total == len(store)
    assert (queries.exact_duplicates(store).total, len(queries.near_duplicates(store)[0])) == (0, 0)


def test_a_csv_holds_no_formula(build, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    names = ["=1+1.txt", "@a.txt", "+b.txt", "-c.txt", " =d.txt", 'e,"=f.txt']
    store = build([write_lines(tmp_path / name, ["x"]).name for name in names])
    rows = csv.DictReader(io.StringIO(queries.as_csv(store, "examples").decode()))
    marks = itertools.chain("'" * 5, [""])
    assert [row["file"] for row in rows] == [
        mark + name for mark, name in zip(marks, names, strict=True)
    ]


def test_a_kept_columns_name_is_no_formula_either(build):
    store = build([{"text": "=a", '=b"': "@c"}], keep=['=b"'])
    (row,) = csv.DictReader(io.StringIO(queries.as_csv(store, "examples", texts=store).decode()))
    assert (row["'=b\""], row["decoded"][:3]) == ("'@c", "'=a")


def test_in_molecules_case_counts_and_special_tokens_do_not(build):
    listed = ["CCl", "c1ccccc1", "C1CCCCC1", "CS"]
    store = build([{"smiles": each} for each in listed], tokenizer="smiles")
    for needle in "Cl", "c1ccccc1", "S":
        expected = [n for n, smiles in enumerate(listed) if needle in smiles]
        assert queries.search(store, needle).rows["example"].to_pylist() == expected


def test_a_special_token_is_found_by_its_whole_name_and_hits_have_their_positions(build):
    store = build([chat("né Né", "b")])
    assert [queries.search(store, text).total for text in ("im_end", "b<|im_end|>")] == [0, 1]
    ids = store[0]["input_ids"][sorted(Search(store, "NÉ").positions_in(store[0]))]
    assert store.tokenizer.decode(ids) == "néNé"


def test_a_file_that_is_given_twice_repeats_and_the_build_says_so(build, tmp_path):
    store = build([write_lines(tmp_path / "a.txt", ["a", "b"])] * 2)
    assert (surplus(store), codes(store.findings)) == (2, ["repeated-file"])


def test_what_differs_within_a_pair():
    assert differences([1, 2, 3, 4, 5], [1, 2, 9, 9, 4]) == ({2, 4}, {2, 3})


def test_an_example_by_its_number_or_its_place(build, tmp_path):
    store = build([write_lines(tmp_path / name, ["a", "", "b"]) for name in ("a.txt", "ba.txt")])
    assert [example_at(store, place) for place in ("3", "a.txt:3", " ba.txt:1")] == [3, 1, 2]
    for place, cause in {
        "4": "has 4",
        "a.txt:2": "at line 1",
        "c:1": "not a file",
        "x": "neither",
    }.items():
        with pytest.raises(tokenloom.UsageError, match=cause):
            example_at(store, place)


def test_filters_become_a_where_in_which_users_text_stays_text(build):
    rows = [
        {
            "text": "a" * n,
            'or "der': f"it's {n % 2}",
            "tags": ["x"] * (n > 2),
            "ok": n != 5,
            "n": n / 2,
        }
        for n in range(1, 10)
    ]
    store, filters = build(rows, keep=['or "der', "tags", "ok", "n"]), Filters()
    _, order, tags, is_ok, number = columns_of(store, None)
    assert order.values == ["it's 0", "it's 1"]
    for column, value in (order, "it's 1"), (tags, "x"), (is_ok, "true"):
        filters.add_values(column, [value])
    filters.add_range(number, None, 4)
    filters.add_expression("true -- all")
    assert tokenloom.select(store, where=filters.where()).lines.tolist() == [3, 7]
    assert tokenloom.select(store, where=filters.where([0], [2])).lines.tolist() == [7]
