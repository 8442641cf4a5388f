"""A pair is never parted: by a bad side, a limit, a split, a row or a rank."""

import itertools
import pickle
from collections import Counter

import pyarrow.parquet as pq
import pytest
from typer.testing import CliRunner

import tokenloom
from tests.support import assistant, chat, tokens, user
from tests.support.preferences import by_pair, pairs
from tests.support.stores import REWRITING
from tokenloom import Loader, TokenloomWarning, UsageError
from tokenloom.cli import app
from tokenloom.objectives import DPO, NextToken, OwnLoss, Reward

BATCHINGS = {
    "tree": {"seq_len": 130},
    "pack": {"seq_len": 200, "batching": "pack"},
    "pad": {"batching": "pad", "seq_len": 70},
    "bucket": {"max_tokens": 300},
}


def pair(chosen, rejected, prompt="q"):
    return {"prompt": prompt, "chosen": chosen, "rejected": rejected}


@pytest.mark.parametrize(
    "options", [{"chat_template": REWRITING}, {"tokenizer": "mistral:v3"}, {"history": "joined"}]
)
def test_each_side_is_what_chat_makes_of_it(build, options):
    if "tokenizer" in options:
        pytest.importorskip("mistral_common")
    rows, sides = pairs(30), ("chosen", "rejected")
    alone = [{"prompt": row["prompt"], "completion": row[side]} for row in rows for side in sides]
    assert tokens(build(rows, **options)) == tokens(build(alone, **options))


def test_a_side_that_the_template_refuses_takes_the_other_with_it(build):
    template = (
        "{% if messages[-1].content == 'x' %}{{ raise_exception('no') }}{% endif %}" + REWRITING
    )
    store = build(
        [pair("x", "x"), pair("a", "x"), pair("a", "b")], chat_template=template, on_error="skip"
    )
    assert ([each["line"] for each in store], store.summary["rejected"]) == ([3, 3], 2)
    assert [each.line for each in store.findings if each.level == "error"] == [1, 2]


def test_max_length_leaves_out_whole_pairs(build):
    store = build([pair("a" * 50, "b"), pair("a", "b"), pair("a", "b" * 50)], max_length=40)
    assert ([each["line"] for each in store], store.summary["filtered"]) == ([2, 2], 2)


def test_pairs_with_one_prompt_lie_on_one_side_of_a_split(build):
    rows = [pair(f"a{n}", f"b{n}", f"q{n % 20}") for n in range(100)]
    for row in rows[:20]:  # These sides share a reply too.
        row |= {
            side: [assistant("so"), user("?"), assistant(side)] for side in ("chosen", "rejected")
        }
    store = build(rows, dedupe=True)
    train, held = (Counter((each["line"] - 1) % 20 for each in view) for view in store.split(0.4))
    assert (set(train.values()), set(held.values()), train.keys() & held.keys()) == (
        {10},
        {10},
        set(),
    )


def test_the_explorer_takes_only_whole_pairs_for_duplicates(build):
    pytest.importorskip("duckdb")
    from tokenloom.explorer import queries

    store = build([pair("a", "b"), pair("a", "c"), pair("b", "a"), pair("a", "b")])
    assert queries.exact_duplicates(store).rows.to_pylist() == [{"copies": 2, "examples": [0, 6]}]


def test_check_warns_of_what_would_harm_training(small):
    rows = [pair("long", "b"), pair("same", "same"), pair("b", "long"), pair("long", "b", "r")]
    rows += [
        chat("q", "a", label=True),
        chat("q", "a", label=False),
        *[pair("longer", n) for n in "cdef"],
    ]
    found = {
        (each.code, each.line): each
        for each in tokenloom.check(rows, tokenizer=small, shard_bytes=1).findings
    }
    assert found.keys() == {
        ("equal-sides", 2),
        ("reversed", 3),
        ("reversed", 6),
        ("longer-chosen", 1),
    }
    assert {each.level for each in found.values()} == {"warning"}
    assert "<iterable>:1" in found["reversed", 3].message
    assert "6 of 8 (75%)" in found["longer-chosen", 1].message


@pytest.mark.filterwarnings("ignore::tokenloom.TokenloomWarning")
@pytest.mark.parametrize("batching", BATCHINGS)
@pytest.mark.slow
def test_every_rank_gets_whole_pairs_and_the_step_counts_them(build, batching):
    store = build(pairs(60), chat_template=REWRITING, shard_bytes=2000, workers=1)
    sizes, options = (
        Counter(each["line"] for each in store),
        BATCHINGS[batching] | {"objective": Reward(), "overflow": "fit"},
    )
    ranks = [
        list(Loader(store, **options, rank=rank, world_size=3, accumulate=2)) for rank in range(3)
    ]
    seen = Counter()
    for first in range(0, len(ranks[0]), 2):
        step = [batch for rank in ranks for batch in rank[first : first + 2]]
        for batch in step:
            lines = [each["line"] for each in batch.info]
            assert Counter(lines) == {line: sizes[line] for line in lines}
            assert batch.records == [list(dict.fromkeys(lines)).index(line) for line in lines]
            assert batch.sides == [each["side"] for each in batch.info]
            seen.update(set(lines))
        assert {batch.step_targets for batch in step} == {
            sum(len(set(each.records)) for each in step)
        }
    assert (set(seen.values()), len(seen) > 40) == ({1}, True)


def test_what_does_not_fit_is_left_out_whole_and_said(build):
    store = build([pair("a" * 30, "b" * 30), *[pair("a", "b")] * 3])
    with pytest.raises(tokenloom.DataError, match="seq_len=64 is too short: 2 examples left out"):
        Loader(store, 64, objective=Reward())
    with pytest.warns(TokenloomWarning, match="2 examples left out"):
        batches = list(Loader(store, 64, objective=Reward(), overflow="fit"))
    assert sorted(number for batch in batches for _, number in batch.examples) == list(range(2, 8))


def test_a_mixture_resumes_on_other_ranks(build):
    stores = {build(pairs(30)): 2, build(pairs(1, seed=1)): 1}

    def loader(**options):
        return Loader(stores, 300, objective=OwnLoss(), **options)

    expected = [batch.examples for batch in itertools.islice(loader(), 36)]
    stopped = loader(batch_size=6, accumulate=2)
    for batch in itertools.islice(stopped, 2):  # One pair comes twice in each.
        assert set(Counter(batch.records).values()) == {2}
    for rank in range(3):
        (resumed := loader(rank=rank, world_size=3)).load_state_dict(stopped.state_dict())
        assert [batch.examples for batch in itertools.islice(resumed, 8)] == expected[
            12 + rank :: 3
        ]


def test_a_tree_is_the_default_and_has_each_prompt_once(build):
    store = build([pair("a", "b", "q" * 100)])
    (batch,) = pickle.loads(pickle.dumps(list(Loader(store, 512, objective=Reward()))))
    assert batch["input_ids"].size == store.lengths[0] + len("b") + 2


def test_what_cannot_train_it_is_refused(build):
    paired, chats = build(pairs(2)), build([chat("q", "a")])
    mixed = build([pair("a", "b"), chat("q", "a", label=True)])
    for stores, options, message in (
        (paired, {}, r"DPO\(reference\) or objective=Reward\(\)"),
        (paired, {"objective": NextToken()}, "labels are for preference"),
        (paired, {"prompts_only": True}, "--reply chosen"),
        ({paired: 1, chats: 1}, {"objective": Reward()}, "preference and chat"),
        (chats, {"objective": Reward()}, "needs chosen and rejected"),
        (mixed, {"objective": Reward()}, "1 record with one side alone, from <iterable>:2"),
    ):
        with pytest.raises(UsageError, match=message):
            Loader(stores, 256, **options)
    with pytest.warns(TokenloomWarning, match="OwnLoss"):
        (batch,) = Loader(build([chat("q", "a", label=False)]), 256)
    with pytest.raises(UsageError, match="DPO"):
        batch.loss(None)
    for arguments, message in ((None,), "reference takes"), (("run", 0), "beta"):
        with pytest.raises(UsageError, match=message):
            DPO(*arguments)


def test_show_and_plan_keep_the_sides_together(build):
    store = build([pair("a", "b"), pair("good", "bad", "Why?") | {"margin": 2}])
    shown = CliRunner().invoke(app, ["show", str(store.path), "-i", "3"]).output
    assert shown.count("Why?") == 1
    assert all(
        part in shown
        for part in ("example 2 (chosen)", "⟦good", "example 3 (rejected)", "⟦bad", "margin: 2")
    )
    planned = CliRunner().invoke(app, ["plan", str(store.path), "--seq-len=200"]).output
    assert f"of {store.lengths.sum()} tokens are computed" in planned


def test_export_has_each_sides_whole_conversation(build, tmp_path):
    store = build(pairs(20, margins=True), chat_template=REWRITING, shard_bytes=1000)
    tokenloom.export(store, to="parquet", out=tmp_path / "a.parquet")
    assert pq.read_table(tmp_path / "a.parquet").to_pylist() == [
        {
            "chosen_ids": good[-1]["input_ids"].tolist(),
            "rejected_ids": bad[-1]["input_ids"].tolist(),
            "margin": good[0]["margin"] or 0,
        }
        for good, bad in by_pair(store)
    ]
    with pytest.raises(UsageError, match="one side alone"):
        tokenloom.export(build([chat("q", "a", label=True)]), to="parquet", out=tmp_path / "b")
