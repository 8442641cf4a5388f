"""spaCy's `.iob`, with a sentence a line."""

import pytest

import tokenloom
from tests.support import write_lines
from tests.tasks.tagging.test_conll import sentences

pytestmark = pytest.mark.once


def test_a_word_may_hold_bars_and_a_line_may_have_parts_of_speech(tmp_path):
    lines = ["Ann|B-PER ||O a|b|O #1|O\r", "", "\ufeffOslo|NNP|I-LOC\t||SYM|O"]
    path = write_lines(tmp_path / "a.iob", lines)
    assert [(each.line, each.words, each.tags) for each in tokenloom.read(path)] == [
        (1, ["Ann", "|", "a|b", "#1"], ["B-PER", "O", "O", "O"]),
        (3, ["Oslo", "|"], ["I-LOC", "O"]),
    ]


def test_columns_name_another_field(tmp_path):
    path = write_lines(tmp_path / "a.iob", ["Ann|NNP|B-PER went|VBD|O"])
    assert sentences(path, columns={"tags": 2}) == [(["Ann", "went"], ["NNP", "VBD"])]


@pytest.mark.parametrize("line", ["Ann|B-PER went", "Ann|B-PER went|", "Ann|NNP|B-PER went|O"])
def test_a_word_that_lacks_a_field_spoils_its_line(tmp_path, refusal, line):
    (error,) = refusal(write_lines(tmp_path / "a.iob", ["Go|O home|O", line]))
    assert (error.line, error.code) == (2, "invalid-row")
    assert "Word 2 is 'went" in error.message


def test_other_files_with_bars_are_not_taken_for_it(tmp_path, refusal):
    conll = write_lines(tmp_path / "a.iob", ["a|b O", "Oslo B-LOC", "| O"])
    assert sentences(conll) == [(["a|b", "Oslo", "|"], ["O", "B-LOC", "O"])]
    (document,) = tokenloom.read(write_lines(tmp_path / "a.txt", ["cat|grep ls|wc"]))
    assert document.text == "cat|grep ls|wc"
    word_a_line = write_lines(tmp_path / "b.iob", ["New|B-LOC", "York|I-LOC", "", "Go|O"])
    assert [error.line for error in refusal(word_a_line)] == [1, 4]
