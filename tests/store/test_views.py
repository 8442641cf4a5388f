import json
import pickle

import numpy as np
import pyarrow as pa
import pytest

import tokenloom
from tests.support import codes, tokens, write_lines
from tests.support.stores import documents

pytestmark = pytest.mark.once
LENGTHS = [3, 9, 4, 8, 5, 7]


@pytest.fixture
def store(build):
    rows = [row | {"length": -n} for n, row in enumerate(documents(LENGTHS))]
    return build(rows, keep="length", shard_bytes=50, workers=1)


@pytest.mark.parametrize(
    "which",
    [
        [1, 3, 5],
        (-1, 1, 3),
        {1, 3, 5},
        range(1, 6, 2),
        slice(1, None, 2),
        np.array(LENGTHS) > 5,
        [False, True] * 3,
        pa.array([False, True] * 3),
    ],
)
def test_numbers_masks_and_slices_choose_exactly_those(store, which):
    view = store.select(which)
    assert tokens(view) == tokens(store)[1::2] == tokens(store[1::2])
    assert tokens(view[1:]) == tokens(store)[3::2]
    assert view.fingerprint == store[1:].select([0, 2, 4]).fingerprint != store[:3].fingerprint


@pytest.mark.parametrize("which", [[True], [1, 1], [0.5], [[1]], slice(None, None, -1), "a"])
def test_what_is_no_choice_is_refused(store, which):
    with pytest.raises(tokenloom.UsageError):
        store.select(which)


def test_a_pair_stays_whole(build):
    store = build([{"prompt": "p", "chosen": "a", "rejected": own} for own in "bc"])
    assert [each["side"] for each in store[2:]] == ["chosen", "rejected"]
    with pytest.raises(tokenloom.UsageError, match="examples 2 to 3"):
        store[:3]


def test_the_table(store):
    assert store[1:3].table().to_pydict() == {
        "example": [0, 1],
        "file": ["<iterable>"] * 2,
        "line": [2, 3],
        "length": [9, 4],
        "targets": [8, 3],
        "meta_length": [-1, -2],
    }
    assert store.table("length").to_pydict() == {"length": LENGTHS}


def test_a_saved_view_opens_wherever_a_store_does(store, tmp_path):
    view, path = store[1::2], tmp_path / "views/odd.view"
    view.save(path)
    assert path.stat().st_size < 500
    opened = pickle.loads(pickle.dumps(tokenloom.open(path)))
    assert (tokens(opened), opened.fingerprint) == (tokens(view), view.fingerprint)
    recipe = write_lines(
        tmp_path / "r.yaml", ["sources: [{store: views/odd.view}]", "loader: {seq_len: 16}"]
    )
    for loader in tokenloom.Loader(path, 16), tokenloom.from_recipe(recipe):
        assert sorted(own["line"] for batch in loader for own in batch.info) == [2, 4, 6]
    assert tokenloom.plan(path, seq_len=16)["sources"][0]["examples"] == 3
    assert tokenloom.export(path, to="parquet", out=tmp_path / "a.parquet")["tokens"] == 24
    assert tokenloom.verify(path) == tokenloom.verify(store)


def test_a_saved_split_takes_the_states_of_the_split(store, tmp_path):
    train, _ = store.split(0.3)
    train.save(tmp_path / "train.view")
    state = tokenloom.Loader(train, 16).state_dict()
    assert tokenloom.Loader(tmp_path / "train.view", 16).state_dict() == state


def test_a_view_is_refused_by_name_once_its_store_has_changed_or_gone(build, store, tmp_path):
    store[1:].save(path := tmp_path / "a.view")
    build(documents(LENGTHS), out=store.path)
    assert len(tokenloom.open(path)) == 5
    for change, cause in (
        (lambda: build(documents(LENGTHS, seed=1), out=store.path), "has changed"),
        (lambda: store.path.rename(tmp_path / "gone"), "is not at"),
    ):
        change()
        with pytest.raises(tokenloom.DataError, match=rf"a\.view: .*{cause}") as caught:
            tokenloom.Loader(path, 16)
        assert codes(caught.value.findings) == ["stale-view"]


@pytest.mark.parametrize(
    ("change", "code"),
    [
        ({"chosen": "AAAA"}, "damaged-store"),
        ({"store": 1}, "damaged-store"),
        ({"version": 2}, "newer-store"),
    ],
)
def test_a_view_that_cannot_be_trusted_does_not_open(store, tmp_path, change, code):
    store[1:].save(path := tmp_path / "a.view")
    path.write_text(json.dumps(json.loads(path.read_text()) | change))
    with pytest.raises(tokenloom.DataError) as caught:
        tokenloom.open(path)
    assert codes(caught.value.findings) == [code]


def test_a_view_is_not_taken_for_data_nor_named_as_data(build, small, store, tmp_path):
    store.save(path := tmp_path / "a.view")
    for attempt in (
        lambda: build(path),
        lambda: tokenloom.check(path, tokenizer=small),
        lambda: tokenloom.select(store, out=tmp_path / "clean.jsonl"),
    ):
        with pytest.raises(tokenloom.UsageError, match="--to source"):
            attempt()
