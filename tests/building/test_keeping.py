import datetime

import pyarrow as pa
import pyarrow.parquet as pq
import pytest

import tokenloom
from tests.support import chat, codes, tokens, write_lines
from tests.support.stores import REWRITING

pytestmark = pytest.mark.once
TASKS = [
    (chat(*"abcd"), {"chat_template": REWRITING}),
    ({"text": "a" * 20}, {"max_length": 8}),
    ({"prompt": "p", "chosen": "a", "rejected": "b"}, {}),
    ({"input_ids": [5, 6]}, {}),
    ({"text": "a", "label": "x"}, {"task": "classification"}),
    ({"tokens": ["a"], "tags": ["O"]}, {}),
    ({"question": "a _", "options": ["a", "b"], "answer": "a"}, {}),
    ({"source_text": "a", "target_text": "b"}, {}),
    ({"smiles": "CCO"}, {"tokenizer": "smiles"}),
]


@pytest.mark.parametrize(("row", "options"), TASKS)
def test_every_task_keeps_columns_and_its_examples_stay_the_same(build, row, options):
    rows = [row | {"rank": 1, "info": {"by": "x"}}, {"unknown": 0}, row | {"rank": 3}]
    store = build(rows, keep=["rank", "info.by"], on_error="skip", **options)
    expected = {1: {"rank": 1, "info.by": "x"}, 3: {"rank": 3, "info.by": None}}
    assert [each["meta"] for each in store] == [expected[line] for line in store.lines]
    assert set(store.lines) == {1, 3}
    assert "unread-keys" not in codes(store.findings)
    assert store.fingerprint == build(rows, on_error="skip", **options).fingerprint
    objective = tokenloom.objectives.Reward() if "chosen" in row else None
    infos = [
        own for batch in tokenloom.Loader(store, 64, objective=objective) for own in batch.info
    ]
    assert {own["meta"]["rank"] for own in infos} == {1, 3}


@pytest.mark.parametrize(
    ("values", "kind", "read"),
    [
        ([1, 2], pa.int64(), [1, 2]),
        ([1, 2.5, None], pa.float64(), [1.0, 2.5, None]),
        ([True, False], pa.bool_(), [True, False]),
        ([1, "1a"], pa.string(), ["1", "1a"]),
        ([["a"], []], pa.list_(pa.string()), [["a"], []]),
        ([{"a": 1}, [2]], pa.string(), [{"a": 1}, [2]]),
    ],
)
def test_a_column_has_one_type_over_all_shards(build, values, kind, read):
    store = build([{"text": "a", "x": each} for each in values], keep="x", shard_bytes=1, workers=1)
    assert [each["meta"]["x"] for each in store] == read
    assert store.table()["x"].type == kind


def test_a_tables_cells_are_numbers_unless_they_are_codes_and_times_are_text(build, tmp_path):
    source = write_lines(tmp_path / "a.csv", ["text,Reward,zip", "a,0.5,01234", "b,,99999"])
    table = build(source, keep="reward,zip").table(["reward", "zip"])
    assert table.to_pydict() == {"reward": [0.5, None], "zip": ["01234", "99999"]}
    pq.write_table(pa.table({"text": ["a"], "day": [datetime.date(2020, 1, 2)]}), tmp_path / "a.pq")
    assert build(tmp_path / "a.pq", keep="day")[0]["meta"] == {"day": "2020-01-02"}


def test_a_cell_with_a_line_end_leaves_numbers_in_a_table_of_any_name(build, tmp_path):
    table = write_lines(tmp_path / "table.dat", ["text,score", "a,1", '"b', 'c",10'])
    assert build(table, keep="score").table()["score"].to_pylist() == [1, 10]


@pytest.mark.parametrize("shard_bytes", [1, 1000])
def test_numbers_that_a_few_cells_turn_to_text_are_warned_of(build, tmp_path, shard_bytes):
    lines = ["text,reward,name", "a,9,x", "b,NA,7", "c,10,y", "d,0.5,z", "e,n/a,8"]
    source = write_lines(tmp_path / "a.csv", lines)
    (found,) = build(source, keep="reward,name", shard_bytes=shard_bytes, workers=1).findings
    assert (found.code, found.line, found.count) == ("mixed-column", 3, 2)
    assert found.message.startswith("'reward' is kept as text")


def test_a_column_that_no_record_has_is_refused(build, small):
    for run in build, lambda rows, **more: tokenloom.check(rows, tokenizer=small, **more):
        with pytest.raises(tokenloom.UsageError, match="No record has a value under 'topik'"):
            run([{"text": "a", "topic": "b"}], keep="topik")


def test_names_that_differ_only_in_case_are_refused(build):
    with pytest.raises(tokenloom.UsageError, match="'A' and 'a' differ only in case"):
        build([{"text": "a", "A": 1, "a": 2}], keep="A,a")


def test_transforms_see_them(build):
    store = build([{"text": "ab", "reward": n} for n in (4, 5)], keep="reward")
    seen = []
    list(tokenloom.Loader(store, 8, transform=lambda each, rng: seen.append(each["meta"]) or each))
    assert {each["reward"] for each in seen} == {4, 5}


def test_exports_have_them(build, tmp_path):
    rows = [{"text": "ab", "topic": f"t{n}", "tags": ["x"] * n} for n in range(5)]
    view = build(rows, keep="topic,tags", shard_bytes=80, workers=1)[1::2]
    tokenloom.export(view, to="parquet", out=tmp_path / "a.parquet")
    written = pq.read_table(tmp_path / "a.parquet").to_pydict()
    assert (written["topic"], written["tags"]) == (["t1", "t3"], [["x"], ["x", "x", "x"]])
    assert written["input_ids"] == [ids for ids, _ in tokens(view)]
    pairs = [{"prompt": "p", "chosen": "a", "rejected": "b", "n": n} for n in (7, 8)]
    tokenloom.export(build(pairs, keep="n"), to="parquet", out=tmp_path / "b.parquet")
    assert pq.read_table(tmp_path / "b.parquet")["n"].to_pylist() == [7, 8]


def test_a_split_by_a_column_keeps_equal_values_on_one_side(build):
    rows = [{"text": f"t{n}", "user": n % 50} for n in range(400)]
    sides = [
        [
            set(side.table()["user"].to_pylist())
            for side in build(own, keep="user").split(0.3, by="user")
        ]
        for own in (rows, [*rows[::-1], {"text": "new", "user": 0.5}])
    ]
    (train, held_out), (_, later) = sides
    assert not train & held_out
    assert 7 <= len(held_out) <= 23
    assert later - {0.5} == held_out
    with pytest.raises(tokenloom.UsageError, match="--keep user"):
        build(rows).split(0.3, by="user")


@pytest.mark.once
def test_a_column_that_gives_way_does_not_take_anothers_name(build):
    store = build([{"text": "abc", "length": 7, "meta_length": 8}], keep="length,meta_length")
    (row,) = store.table().to_pylist()
    assert (row["length"], row["meta_length"], row["meta_meta_length"]) == (store.lengths[0], 8, 7)
