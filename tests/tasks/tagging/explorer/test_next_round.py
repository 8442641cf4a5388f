import pytest

import tokenloom
from tests.support import write_lines
from tests.support.browser import run_printed
from tokenloom.explorer.commands import command
from tokenloom.explorer.subject import Subject
from tokenloom.tasks.tagging.explorer.ledger import ledger_of
from tokenloom.tasks.tagging.explorer.next_round import NextRound

pytestmark = pytest.mark.once

ROWS = [{"tokens": ["a", ","], "tags": ["N", ","]}, {"tokens": ["bad"], "tags": []}]


def corrected(store):
    ledger = ledger_of(subject := Subject.open(store.location))
    ledger.retag(0, [",", ","])
    return NextRound(subject, ledger)


def test_the_commands_build_as_before_from_any_folder(build, small, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    (tmp_path / "words").symlink_to(small)
    options = {"tokenizer": "words", "add_tokens": ["<a>", "<b>"], "on_error": "skip"}
    store = build(write_lines(tmp_path / "a.jsonl", ROWS).name, **options)
    monkeypatch.chdir(tmp_path.parent)
    _, out = run_printed("\n".join(corrected(store).commands()))
    assert (rebuilt := tokenloom.Store(out)).manifest.options == store.manifest.options
    assert rebuilt[0]["labels"].max() == store.label_names.index(",")


def test_skipping_bad_records_loses_no_correction(build, tmp_path):
    steps = corrected(build(source := write_lines(tmp_path / "a.jsonl", ROWS), on_error="skip"))
    write_lines(source, [{"tokens": ["b", ","], "tags": ["N", ","]}, *ROWS])
    with pytest.raises(tokenloom.DataError, match="do not apply"):
        steps.write(tmp_path / "out.jsonl")


def test_each_ignored_type_has_its_own_flag():
    assert command("score", ignore_type=["A", "B"]).endswith("--ignore-type A --ignore-type B")
