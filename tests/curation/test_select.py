import shutil

import pytest

import tokenloom
from tests.support import ROOT, chat, tokens, write_lines
from tests.support.loading import SIZES, ranks, take
from tests.support.stores import REWRITING, dialogues
from tests.support.wording import prose, removals
from tokenloom.curation import minhash

pytestmark = pytest.mark.once
TEXTS = [prose(0), prose(1), prose(0), prose(0) + " x", prose(2), prose(3), prose(3), prose(2)]
ROWS = [{"text": text, "good": n != 5} for n, text in enumerate(TEXTS)]
RULES = {"where": "good", "against": [{"text": prose(2)}], "dedupe": "near"}
REMOVED = [(3, "duplicate"), (4, "near-duplicate"), (5, "overlap"), (6, "where"), (8, "overlap")]


def test_rules_apply_in_order_and_each_says_what_it_removed(stored, tmp_path):
    view = tokenloom.select(stored(ROWS, keep="good"), **RULES, out=tmp_path / "a.view")
    assert removals(view) == REMOVED
    opened = tokenloom.open(tmp_path / "a.view")
    assert opened.lines.tolist() == view.lines.tolist() == [1, 2, 7]
    (said,) = opened.selections
    assert said["removed"] == {"where": 1, "overlap": 2, "duplicate": 1, "near-duplicate": 1}
    assert (said["records"], said["kept"], said["rules"]["where"]) == (8, 3, "good")


def test_a_selection_is_selected_from_and_only_its_own_records_count(stored, tmp_path):
    tokenloom.select(stored(ROWS), where="line > 1", out=tmp_path / "a.view")
    view = tokenloom.select(tmp_path / "a.view", dedupe="near", out=tmp_path / "a.view")
    assert removals(view, "example", "line", "match_line") == [(2, 4, 3), (5, 7, 6), (6, 8, 5)]
    assert [each["kept"] for each in tokenloom.open(tmp_path / "a.view").selections] == [7, 4]
    empty = tokenloom.select(view, where="false", against=[{"text": "a"}], dedupe="near")
    assert len(tokenloom.select(empty, **RULES | {"where": "true"})) == 0


@pytest.mark.slow
def test_workers_shards_and_small_files_change_nothing(build, stored, tmp_path):
    view = tokenloom.select(stored(ROWS, keep="good", shard_bytes=500), **RULES, workers=2)
    assert removals(view) == REMOVED
    rows = [*ROWS, *({"text": prose(n), "good": True} for n in range(10, 30))]
    files = [write_lines(tmp_path / f"many/{n:02}.jsonl", [row]) for n, row in enumerate(rows)]
    view = tokenloom.select(store := build(files, keep="good"), **RULES)
    assert len(store.shards) < len(files)
    assert removals(view, "file", "reason") == [(str(files[n - 1]), why) for n, why in REMOVED]


def test_records_that_the_build_left_out_are_no_originals(build, tmp_path):
    source = write_lines(tmp_path / "a.jsonl", ["{", chat("a" * 99, "b"), *[chat("a", "b")] * 40])
    store = build(source, on_error="skip", max_length=50, limit=10)
    assert tokenloom.select(store, dedupe="near").lines.tolist() == store.lines[:1].tolist()


def test_only_shards_that_are_new_are_signed_again(build, tmp_path, monkeypatch):
    signed, minima = [], minhash.minima
    monkeypatch.setattr(minhash, "minima", lambda words: signed.append(len(words)) or minima(words))
    files = [
        write_lines(tmp_path / "a.jsonl", ROWS[:3]),
        write_lines(tmp_path / "b.jsonl", ROWS[3:]),
    ]
    store = build(files)
    for threshold in 0.8, 0.9:
        assert len(tokenloom.select(store, dedupe="near", threshold=threshold)) == 4
    assert signed == [3, 5]
    write_lines(files[1], ROWS[3:5])
    store = build(files, out=store.path)
    assert len(tokenloom.select(store, dedupe="near")) == 3
    results = list(store.path.glob("stages/*"))
    assert (signed, len(results)) == ([3, 5, 2], 4)
    for file in results:
        file.write_bytes(file.read_bytes()[:-1])
    assert len(tokenloom.select(store, dedupe="near")) == 3
    assert signed == [3, 5, 2, 3, 2]


@pytest.mark.parametrize("lines", [None, ROWS[:-1], [*ROWS[:-1], {"text": "new"}]])
def test_the_tokens_serve_where_the_source_has_gone_or_changed(build, tmp_path, lines):
    store = build(
        source := write_lines(tmp_path / "a.jsonl", ROWS), keep="good", shard_bytes=500, workers=1
    )
    source.unlink() if lines is None else write_lines(source, lines)
    with pytest.warns(tokenloom.TokenloomWarning, match=r"a\.jsonl: .* decoded tokens"):
        view = tokenloom.select(store, **RULES, workers=1)
    assert (removals(view), view.selections[0]["compared"]) == (REMOVED, "tokens")


@pytest.mark.parametrize("name", ["chat", "cloze", "pairs", "seq2seq", "split-text", "tagging"])
def test_stores_of_the_release(tmp_path, name):
    shutil.copytree(ROOT / f"tests/released/v0.1/{name}.store", tmp_path / "s")
    store = tokenloom.open(tmp_path / "s")
    view = tokenloom.select(store, dedupe="near", out=tmp_path / "a.view")
    gone = set(removals(view, "file", "line"))
    expected = [
        own
        for own, e in zip(tokens(store), store, strict=True)
        if (e["file"], e["line"]) not in gone
    ]
    assert tokens(tokenloom.open(tmp_path / "a.view")) == expected != []
    assert len(set(view.hashes.tolist())) == len(view.group_offsets) - 1


@pytest.mark.parametrize("batching", ["pack", "tree", "pad"])
def test_a_view_loads_as_the_store_of_its_written_records_does(build, tmp_path, batching):
    source = write_lines(tmp_path / "a.jsonl", dialogues(150))
    store = build(source, chat_template=REWRITING, shard_bytes=3000, workers=1)
    rules = {"where": "line % 3 > 0", "dedupe": "exact", "workers": 1}
    tokenloom.select(store, **rules, out=(view := tmp_path / "a.view")).write_records(
        tmp_path / "b.jsonl"
    )
    again = build(tmp_path / "b.jsonl", chat_template=REWRITING)
    assert tokens(tokenloom.open(view)) == tokens(again)
    assert 50 < len(again) < len(store)

    options = {"seq_len": 256, "batching": batching, "prefetch": 0}
    rows = take(ranks(again, options, SIZES[0]), options, 20)[:20]
    for sizes in SIZES:
        assert take(ranks(view, options, sizes), options, 20)[:20] == rows
    first, resumed = (tokenloom.Loader(view, **options) for _ in range(2))
    take([first], options, 7)
    resumed.load_state_dict(first.state_dict())
    assert take([resumed], options, 13) == rows[7:]
    with pytest.raises(tokenloom.UsageError):
        tokenloom.Loader(store, **options).load_state_dict(first.state_dict())


@pytest.mark.parametrize(
    ("rules", "cause"),
    [
        ({"run": "a.run"}, "--run goes with --where"),
        ({"ngram": 5}, "--ngram goes with --against"),
        ({"dedupe": "exact", "threshold": 0.9}, "--threshold goes with --dedupe near"),
        ({"dedupe": "near", "threshold": 80}, "from 0.5 to 1"),
        ({"dedupe": True}, "exact, near"),
        ({"against": [{"text": "a"}], "ngram": 0}, "number of words"),
        ({"workers": 0}, "workers"),
        ({"out": __file__}, "not a view"),
    ],
)
def test_what_cannot_work_is_refused(build, rules, cause):
    with pytest.raises(tokenloom.UsageError, match=cause):
        tokenloom.select(build(ROWS), **rules)
