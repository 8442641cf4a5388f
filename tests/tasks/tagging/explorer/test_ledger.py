import json
import random
import shutil

import pytest

import tokenloom
from tests.support import ROOT
from tests.support.tagged import conll, is_well_formed
from tokenloom.explorer.subject import Subject
from tokenloom.explorer.views.cards import Cards
from tokenloom.tasks.tagging.explorer.ledger import ledger_of
from tokenloom.tasks.tagging.tags import spliced, tags_of

pytestmark = pytest.mark.once

WRONG = ["in the/B-LOC states/I-LOC", "a b/B-PER", "in the/B-LOC states/I-LOC"]
RIGHT = ["in the states/B-LOC", "a/B-PER b/I-PER", WRONG[2]]


@pytest.fixture
def opened(build, tmp_path):
    """Builds some files into the one store, and gives its ledger as a new server would."""

    def run(**files):
        for name, sentences in files.items():
            (tmp_path / f"{name}.conll").write_text(conll(sentences))
        store = build([tmp_path / f"{name}.conll" for name in files], out=tmp_path / "dev.store")
        return ledger_of(Subject.open(store.path))

    return run


def converted(ledger, source=None):
    ledger.save()
    tokenloom.convert(
        source, corrections=ledger.path, to="conll", out=(out := ledger.path.with_name("out.conll"))
    )
    return out.read_text()


def test_what_the_data_has_taken_in_retires_and_returns_with_the_old_data(opened):
    (ledger := opened(dev=WRONG)).retag(0, ["O", "O", "B-LOC"])
    ledger = opened(fixed=[RIGHT[0], *WRONG[1:]])
    assert (len(ledger), len(ledger.retired)) == (0, 2)
    ledger.retag(1, ["B-PER", "I-PER"])
    assert converted(ledger) == conll(RIGHT)
    assert converted(opened(dev=WRONG)) == conll(RIGHT)


def test_one_that_is_taken_back_in_a_later_round_stays_so(opened):
    opened(dev=WRONG).retag(1, ["B-PER", "I-PER"])
    opened(dev=[WRONG[0], RIGHT[1]]).retag(1, ["O", "B-PER"])
    assert len(opened(dev=WRONG)) == 0


def test_so_does_one_that_is_taken_back_by_way_of_a_third_tag(opened):
    for old, new in ("a", "B-X"), ("a/B-X", "B-Y"), ("a/B-Y", "O"):
        opened(dev=[old]).retag(0, [new])
    assert len(opened(dev=["a"])) == 0


def test_none_passes_to_another_sentence_that_comes_to_its_line(opened, tmp_path):
    (ledger := opened(dev=["The Times", "The end/B-X"])).retag(0, ["B-ORG", "O"])
    (tmp_path / "dev.conll").write_text(conll(["The end/B-X"]))
    with pytest.raises(tokenloom.DataError) as caught:
        converted(ledger)
    assert [each.code for each in caught.value.findings] == ["stale-correction"]
    ledger = opened(dev=["The end/B-X"])
    assert (len(ledger), len(ledger.retired)) == (0, 1)


def test_they_follow_renamed_files_and_moved_sentences(opened, tmp_path):
    ledger = opened(a=WRONG[:1], b=WRONG[1:])
    ledger.retag(0, ["O", "O", "B-LOC"])
    ledger.retag(1, ["B-PER", "I-PER"])
    renamed = [(tmp_path / f"{n}.conll").rename(tmp_path / f"{n}2.conll") for n in "ab"]
    assert converted(ledger, renamed) == conll(RIGHT)
    assert converted(opened(c=WRONG[:1], d=["new", WRONG[1]])) == conll([RIGHT[0], "new", RIGHT[1]])


def test_a_file_of_the_release_is_taken_in_once(tmp_path, monkeypatch):
    shutil.copytree(ROOT / "tests/released/v0.1", tmp_path, dirs_exist_ok=True)
    monkeypatch.chdir(tmp_path)
    stated = json.loads((tmp_path / "tagging.run.corrections.json").read_text())["corrections"]
    ledger = ledger_of(Subject.open("tagging.run"))
    held = [c for n in ledger.corrected() for c in ledger.corrections_of(n).values()]
    assert [(c.line, c.new) for c in held] == [(c["line"], c["new"]) for c in stated]
    ledger.retag(ledger.corrected()[0], None)
    assert [len(ledger_of(Subject.open(path))) for path in ("tagging.run", "tagging.store")] == [
        1,
        1,
    ]


def test_a_card_says_where_a_corrected_sentence_is_still_ill_formed(opened, tmp_path):
    opened(dev=["a b/I-PER c d/B-PER"]).retag(0, ["O", "I-PER", "O", "O"])
    assert "Still ill-formed" in Cards(Subject.open(tmp_path / "dev.store")).of_store(0)


def test_any_edit_of_a_well_formed_sentence_is_well_formed():
    rng, tags = random.Random(0), ["O"] * 8
    for _ in range(500):
        start, stop = sorted(rng.sample(range(9), 2))
        new = tags_of(rng.choice("OAB"), stop - start, ["O", "B-A", "I-A", "B-B", "I-B"])
        before, tags = tags, spliced(tags, start, new)
        assert is_well_formed(tags)
        assert (tags[:stop], tags[stop + 1 :]) == (before[:start] + new, before[stop + 1 :])
