"""Entities in CoNLL-U's last column."""

import pytest

import tokenloom
from tests.support import write_lines
from tests.tasks.tagging.test_conll import sentences

pytestmark = pytest.mark.once

WORDS = ["in", "New", "York"]


def lines(*attributes):
    rows = [("1-2", "inNew", "_"), *zip("123", WORDS, attributes, strict=True)]
    return ["# sent_id = a", *(f"{n}\t{w}\t_\tX\t_\t_\t0\tdep\t_\t{misc}" for n, w, misc in rows)]


@pytest.mark.parametrize(
    ("name", "attributes"),
    [
        ("a.conllu", ("name=O", "SpaceAfter=No|name=B-GPE_LOC", "name=I-GPE_LOC|Gloss=B-52")),
        ("a.conllu", ("Surname=B-X", "NE=B-GPE_LOC", "NE=I-GPE_LOC")),
        ("a.conllu", ("Name=Geo", "Name=Geo|NER=B-GPE_LOC", "NER=I-GPE_LOC")),
        ("a.conllu", ("O", "SpaceAfter=No|B-GPE_LOC", "I-GPE_LOC")),
        ("a.txt", ("_", "NER=B-GPE_LOC", "NER=I-GPE_LOC")),
    ],
)
def test_entities_come_before_parts_of_speech(tmp_path, name, attributes):
    path = write_lines(tmp_path / name, lines(*attributes))
    assert sentences(path) == [(WORDS, ["O", "B-GPE_LOC", "I-GPE_LOC"])]
    assert sentences(path, columns={"tags": 4}) == [(WORDS, ["X"] * 3)]


def test_the_column_can_be_named_where_the_first_entity_comes_late(tmp_path):
    plain = [*lines("_", "_", "SpaceAfter=No"), ""] * 1000
    path = write_lines(tmp_path / "a.conllu", [*plain, *lines("_", "name=B-LOC", "_")])
    first, *_, last = sentences(path, columns={"tags": 10})
    assert (first[1], last[1]) == (["O"] * 3, ["O", "B-LOC", "O"])


def test_the_named_column_may_hold_plain_classes(tmp_path):
    path = write_lines(tmp_path / "a.conllu", lines("_", "NE=LOC", "SpaceAfter=No|NE=LOC"))
    assert sentences(path, columns={"tags": 10}) == [(WORDS, ["O", "LOC", "LOC"])]


def test_a_correction_changes_or_adds_one_attribute(tmp_path):
    source = write_lines(tmp_path / "a.conllu", lines("NE=B-LOC|Gloss=B-LOC", "_", "SpaceAfter=No"))
    changes = zip(WORDS, ["B-LOC", "O", "O"], ["O", "B-LOC", "I-LOC"], strict=True)
    listed = [
        {"file": "a.conllu", "line": 2, "word": number, "text": word, "old": old, "new": new}
        for number, (word, old, new) in enumerate(changes)
    ]
    fixes = write_lines(tmp_path / "fixes.json", [{"corrections": listed}])
    tokenloom.convert(source, corrections=fixes, to="conll", out=tmp_path / "b.conllu")
    expected = lines("NE=O|Gloss=B-LOC", "NE=B-LOC", "SpaceAfter=No|NE=I-LOC")
    assert (tmp_path / "b.conllu").read_text().splitlines() == expected
