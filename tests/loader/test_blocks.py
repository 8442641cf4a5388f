"""What is particular to `plan="blocks"`. `test_loader` holds it to every other promise."""

import itertools
import json
from collections import Counter
from pathlib import Path

import numpy as np
import pytest

import tokenloom
from tests.support import chat, tokens
from tests.support.loading import forever
from tests.support.preferences import pairs
from tests.support.stores import REWRITING, conversations, dialogues, documents, segments
from tokenloom import Loader
from tokenloom.loader.plans import RowRule
from tokenloom.objectives import OwnLoss

pytestmark = [pytest.mark.usefixtures("small_blocks"), pytest.mark.once]


@pytest.fixture
def store(build):
    return build(conversations(200), shard_bytes=600)


def examples(batches):
    return [number for batch in batches for _, number in batch.examples]


def mapped(store):
    return Path("/proc/self/maps").read_text().count(f"{store.location}/0")


@pytest.mark.skipif(not Path("/proc/self/maps").exists(), reason="it reads Linux's list of maps")
@pytest.mark.slow
def test_starting_and_resuming_open_few_shards_and_an_epoch_leaves_few_open(build, monkeypatch):
    monkeypatch.setattr("tokenloom.store.opening._MOST_MAPPED_AT_ONCE", 0)
    store = build(conversations(400), shard_bytes=600)
    loader, most, states = Loader(store, 128, plan="blocks", prefetch=0), 0, []
    for batch in loader:
        most = max(most, mapped(store))
        states.append((batch.examples, loader.state_dict()))
    assert 0 < most < len(store.shards) / 4

    resumed = Loader(store.path, 128, plan="blocks")
    resumed.load_state_dict(json.loads(json.dumps(states[-2][1])))
    assert next(iter(resumed)).examples == states[-1][0]
    assert len(resumed.schedule.streams[0].route.blocks.measured) <= 2


def test_a_sorted_store_comes_mixed_and_an_unshuffled_one_in_order(store):
    order = examples(Loader(store, batching="pad", plan="blocks"))
    assert all(np.ptp(order[start : start + 20]) > 100 for start in range(0, 180, 20))
    assert examples(Loader(store, batching="pad", plan="blocks", shuffle=False)) == [*range(200)]


def test_views_and_joined_stores_give_each_example_once(store, build):
    sparse, other = store.split(0.15)[1], build(documents(range(2, 60)), shard_bytes=300)
    parts = [store.split(0.15)[0], other, sparse]
    served = [
        (place, each)
        for batch in Loader(parts, 128, plan="blocks")
        for place, each in zip(batch.examples, segments(batch), strict=True)
    ]
    expected = [
        ((n, i), each) for n, part in enumerate(parts) for i, each in enumerate(tokens(part))
    ]
    assert sorted(served) == expected


@pytest.mark.filterwarnings("ignore::tokenloom.TokenloomWarning")
@pytest.mark.slow
def test_trees_pairs_and_cut_documents_lose_just_what_the_whole_plan_does(build):
    for store, options in (
        (build(dialogues(40), chat_template=REWRITING, shard_bytes=900), {"batching": "tree"}),
        (build(pairs(40), shard_bytes=900), {"objective": OwnLoss()}),
        (build(documents(range(2, 300, 5)), shard_bytes=900), {}),
    ):
        served = []
        for plan in "whole", "blocks":
            batches = list(Loader(store, 100, plan=plan, overflow="fit", **options))
            served.append((Counter(examples(batches)), sum(b.step_targets for b in batches)))
        assert served[0] == served[1]


def test_auto_goes_by_the_count_of_examples_unless_a_state_says_otherwise(store, monkeypatch):
    whole, blocks = Loader(store, 128), Loader(store, 128, plan="blocks")
    assert (whole.plan, whole.state_dict()["version"]) == ("whole", 1)
    for loader, most in (whole, 199), (blocks, 200):
        next(iter(loader))
        monkeypatch.setattr("tokenloom.loader.loader.MOST_FOR_WHOLE", most)
        resumed = Loader(store, 128)
        assert resumed.plan != loader.plan
        resumed.load_state_dict(loader.state_dict())
        assert examples(resumed) == examples(loader)
    with pytest.raises(tokenloom.UsageError, match="plan was 'blocks', and is now 'whole'"):
        Loader(store, 128, plan="whole").load_state_dict(blocks.state_dict())


def test_a_state_is_refused_where_the_examples_lie_in_other_shards(store, build):
    other = Loader(build(conversations(200), shard_bytes=900), 128, plan="blocks")
    with pytest.raises(tokenloom.UsageError, match="same shard_bytes"):
        other.load_state_dict(Loader(store, 128, plan="blocks").state_dict())


def test_a_loss_that_the_sample_misses_is_warned_of_or_refused_at_the_start(build):
    records = conversations(100)
    records[7] = chat("moss " * 99, "green")
    store = build(records, shard_bytes=600)
    loader = Loader(store, 128, plan="blocks")
    with pytest.warns(tokenloom.TokenloomWarning, match="in one block .* 1 example left out"):
        assert len(examples(loader)) == 99
    with pytest.raises(tokenloom.DataError, match="1 example left out"):
        Loader(store, 128, plan="blocks", overflow="error")
    assert tokenloom.plan(loader)["sources"][0]["overflow"]["left_out"] == 1


def test_a_sample_refuses_a_length_that_loses_much_and_says_that_it_is_one(store):
    with pytest.raises(tokenloom.DataError, match="going by a sample"):
        Loader(store, 40, plan="blocks")
    with pytest.raises(tokenloom.DataError, match="None fits seq_len=4"):
        Loader(store, 4, plan="blocks", overflow="fit")


def test_blocks_with_nothing_that_fits_are_passed_over(build):
    store = build([chat("moss " * 99, "green")] * 40 + conversations(9), shard_bytes=600)
    with pytest.warns(tokenloom.TokenloomWarning):
        loader = Loader(store, 128, plan="blocks", overflow="fit", shuffle=False)
    twice = examples(itertools.islice(forever(loader), 2 * len(loader)))
    assert sorted(twice) == sorted([*range(40, 49)] * 2)


@pytest.mark.parametrize("count", [600, 60_000])
@pytest.mark.slow
def test_long_rows_are_full_and_get_new_neighbours(count):
    room = 131_072
    costs = np.random.default_rng(0).lognormal(9.5, 0.9, count).astype(np.uint32) % 100_000 + 2
    plan = RowRule("pack", room).plan(costs, shuffle=True, window=None, in_lots=True)
    first, second = (plan.rows(np.arange(len(plan)), key) for key in (1, 2))
    assert len(plan) <= costs.sum() / room / 0.995 + 1
    assert np.add.reduceat(costs[first.values], first.starts).max() <= room
    rows = [{frozenset(own[n].tolist()) for n in range(len(own))} for own in (first, second)]
    assert len(rows[0] & rows[1]) < 0.05 * len(plan)
