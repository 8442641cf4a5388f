import json

import pytest
from typer.testing import CliRunner

from tests.support import write_lines
from tests.support.wording import prose
from tokenloom.cli import app

pytestmark = pytest.mark.once
ROWS = [
    {"text": text, "topic": topic}
    for text, topic in [
        (prose(0), "a"),
        ("no", "b"),
        (prose(0), "a"),
        (prose(1), "a"),
        ("yes", "a"),
    ]
]


def run(*arguments):
    return CliRunner().invoke(app, list(map(str, arguments)), catch_exceptions=False)


@pytest.fixture(autouse=True)
def _built(tmp_path, small, monkeypatch):
    monkeypatch.chdir(tmp_path)
    write_lines(tmp_path / "a.jsonl", ROWS)
    write_lines(tmp_path / "test.txt", [prose(1)])
    run("build", "a.jsonl", "--tokenizer", small, "--out", "a.store", "--keep", "topic")


def test_from_a_store_to_a_clean_file(tmp_path):
    rules = "--where", "topic = 'a'", "--dedupe", "near", "--against", "test.txt"
    done = run("select", "a.store", *rules, "--out", "a.view", "--removed", "gone.jsonl")
    assert done.stdout.splitlines() == [
        "Kept 2 of 5 records.",
        "  1 fail topic = 'a'",
        "  1 overlap test.txt",
        "  1 repeat an earlier record",
        "  0 nearly repeat one, at 0.8 or more",
    ]
    gone = list(map(json.loads, (tmp_path / "gone.jsonl").read_text().splitlines()))
    assert [(row["line"], row["reason"], row["match_file"]) for row in gone] == [
        (2, "where", None),
        (3, "duplicate", "a.jsonl"),
        (4, "overlap", "test.txt"),
    ]
    whole, part = (run("info", name).stdout for name in ("a.store", "a.view"))
    assert "1 overlap test.txt" in part
    assert next(line for line in whole.splitlines() if line.startswith("On disk")) in part
    assert run("convert", "a.view", "--to", "source", "--out", "b.jsonl").exit_code == 0
    assert (tmp_path / "b.jsonl").read_text().splitlines() == list(map(json.dumps, ROWS[::4]))
    assert (
        json.loads(run("select", "a.view", "--where", "length > 4", "--json").stdout)["kept"] == 1
    )


@pytest.mark.parametrize("path", ["a.jsonl", "test.txt", "a.store/x.jsonl", "gone.csv"])
def test_the_list_of_removals_overwrites_no_input(tmp_path, path):
    done = run("select", "a.store", "--against", "test.txt", "--removed", path, "--out", "a.view")
    assert (done.exit_code, (tmp_path / "a.view").exists()) == (2, False)


def test_info_counts_by_a_column():
    assert json.loads(run("info", "a.store", "--by", "topic", "--json").stdout)["by"] == [
        {"value": "a", "examples": 4, "tokens": 904, "targets": 900},
        {"value": "b", "examples": 1, "tokens": 3, "targets": 2},
    ]
    assert run("info", "a.store", "--by", "topic").stdout.split()[-5:] == [
        "b",
        "1",
        "3",
        "2",
        "0.2%",
    ]
    assert "Did you mean 'topic'" in run("info", "a.store", "--by", "topik").stderr
