import csv
import io
import itertools
import random

import pytest

from tests.support import GPT2, chat, write_lines
from tests.support.wording import edited, jaccard, prose
from tokenloom.explorer import queries

pytest.importorskip("duckdb")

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
