import pytest

import tokenloom
from tests.support import chat, write_lines
from tests.support.stores import REWRITING
from tokenloom.explorer.marks import Marks

pytestmark = pytest.mark.once

ROWS = [chat("a", "b"), chat("a", "b", "c", "d"), chat("a", "b")]


def test_a_mark_is_of_one_whole_record_in_the_store_and_its_views(build):
    store = build(ROWS, chat_template=REWRITING)
    Marks(store[2:]).record(0, "drop")
    Marks(store).record(3, "right")
    assert (Marks(store).numbers("drop"), Marks(store).numbers("right")) == ([1, 2], [3])
    Marks(store).record(1, None)
    assert [Marks(store[1:]).verdict_of(n) for n in range(3)] == [None, None, "right"]


def test_it_follows_a_renamed_file_but_passes_to_no_copy(build, tmp_path):
    store = build(source := write_lines(tmp_path / "a.jsonl", ROWS))
    Marks(store).record(2, "drop")
    renamed = source.rename(tmp_path / "b.jsonl")
    assert Marks(build(renamed, out=store.path)).numbers("drop") == [2]
    assert Marks(build(write_lines(renamed, ROWS[:2]), out=store.path)).numbers("drop") == []


def test_it_passes_to_no_other_pair_of_the_same_prompt(build, tmp_path):
    pairs = [{"prompt": "a", "chosen": reply, "rejected": "b"} for reply in "cd"]
    store = build(source := write_lines(tmp_path / "a.jsonl", pairs))
    Marks(store).record(1, "drop")
    assert Marks(store).numbers("drop") == [0, 1]
    assert Marks(build(write_lines(source, pairs[1:]), out=store.path)).numbers("drop") == []


def test_a_damaged_file_is_not_written_over(build):
    (marks := Marks(build(ROWS))).path.write_text("{")
    with pytest.raises(tokenloom.UsageError, match="Cannot read the marks"):
        marks.record(0, "drop")
    assert marks.path.read_text() == "{"
