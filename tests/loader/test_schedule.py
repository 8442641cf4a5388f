"""Cutting rows into steps: `drop_last`, `batch_at`, and counting labels on many ranks."""

import itertools

import pytest

import tokenloom
from tests.support.loading import forever, ranks
from tests.support.stores import conversations
from tokenloom import Loader

both_plans = pytest.mark.parametrize("plan", ["whole", "blocks"])
pytestmark = [pytest.mark.usefixtures("small_blocks"), pytest.mark.once]


@pytest.fixture(scope="module")
def store(tmp_path_factory, small):
    out = tmp_path_factory.mktemp("chats")
    return tokenloom.build(conversations(61), tokenizer=small, out=out, shard_bytes=600, workers=1)


def told(batch):
    return batch.examples, batch.step_targets, batch["input_ids"].tolist()


def served(loaders):
    return [n for step in zip(*loaders, strict=True) for b in step for _, n in b.examples]


@both_plans
def test_drop_last_leaves_out_each_epochs_last_step_unless_it_is_full(store, plan):
    options = {"batching": "pad", "plan": plan}
    plain, dropping = (
        [Loader(store, **options)],
        ranks(store, options | {"drop_last": True}, (2, 3, 2)),
    )
    assert len(dropping[0]) == 10
    for epoch in range(3):
        assert dropping[0].epoch == epoch
        assert served(dropping) == served(plain)[:60]
    assert len(Loader(store, **options, batch_size=61, drop_last=True)) == 1
    with pytest.raises(tokenloom.UsageError, match="an epoch has 61 rows, and a step takes 62"):
        Loader(store, **options, batch_size=62, drop_last=True)


@both_plans
def test_resuming_with_drop_last_on_another_size_drops_that_sizes_rest(store, plan):
    options = {"batching": "pad", "plan": plan}
    plain = Loader(store, **options)
    first, second = served([plain]), served([plain])
    running = Loader(store, **options, batch_size=5, accumulate=2, drop_last=True)
    for done, _ in enumerate(itertools.islice(running, 11), 1):
        resumed = Loader(store, **options, batch_size=7, drop_last=True)
        resumed.load_state_dict(running.state_dict())
        rest = first[5 * done :] if 61 - 5 * done >= 7 else second
        assert resumed.batches_left == len(rest) // 7
        assert served([resumed]) == rest[: len(rest) // 7 * 7]


@both_plans
@pytest.mark.parametrize("drop_last", [False, True])
def test_batch_at_gives_any_batch_of_the_run_and_does_not_move(store, plan, drop_last):
    running, asked = (
        Loader(store, 128, 2, rank=1, world_size=2, accumulate=2, plan=plan, drop_last=drop_last)
        for _ in range(2)
    )
    expected = list(map(told, itertools.islice(forever(running), 30)))
    batches = forever(asked)
    for step in range(30):
        assert told(asked.batch_at(step * 7 % 30)) == expected[step * 7 % 30]
        assert told(next(batches)) == expected[step]
    running.seek(10**9)
    assert told(asked.batch_at(10**9 * len(asked))) == told(next(iter(running)))
    with pytest.raises(tokenloom.UsageError, match="step must be 0 or more"):
        asked.batch_at(-1)


@both_plans
@pytest.mark.slow
def test_step_targets_on_many_ranks_is_the_count_of_all_their_labels(store, build, plan):
    stores = {store: 3, build(conversations(9, seed=1)): 1}
    loaders = ranks(stores, {"seq_len": 128, "plan": plan}, (2, 20, 2))
    alone = Loader(stores, 128, 80, plan=plan)
    for whole in itertools.islice(alone, 2):
        step = [next(iter(loader)) for _ in range(2) for loader in loaders]
        assert [pair for batch in step for pair in batch.examples] == whole.examples
        assert {batch.step_targets for batch in step} == {(whole["labels"] != -100).sum()}
