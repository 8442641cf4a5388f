"""An objective may ask for a record's examples together."""

import random
from collections import Counter
from dataclasses import dataclass

import pytest

import tokenloom
from tokenloom.objectives import NextToken

pytestmark = pytest.mark.once


@dataclass(frozen=True)
class Together(NextToken):
    keeps_groups_whole = True


class Sizes(tokenloom.Record):
    sizes: list[int]


@pytest.fixture
def grouped(build):
    def encode(record, tokenizer):
        return [{"input_ids": [5] * size, "labels": [5] * size} for size in record.sizes]

    tokenloom.register_task("sizes", encode, pack=True)
    tokenloom.register_dialect(
        "sizes", task="sizes", matches=lambda row: True, parse=lambda row: Sizes(row["sizes"])
    )
    return lambda groups: build([{"sizes": sizes} for sizes in groups], shard_bytes=400)


@pytest.mark.parametrize(
    "options",
    [
        {"seq_len": 40, "batch_size": 2},
        {"batching": "pad", "batch_size": 3},
        {"batching": "bucket", "max_tokens": 60},
    ],
)
@pytest.mark.slow
def test_a_group_comes_whole_in_one_batch_of_one_rank(grouped, options):
    rng = random.Random(0)
    groups = [[rng.randint(2, 12) for _ in range(rng.randint(1, 3))] for _ in range(101)]
    store = grouped(groups)
    ranks = (
        tokenloom.Loader(store, objective=Together(), rank=rank, world_size=2, **options)
        for rank in range(2)
    )
    served = []
    for step in zip(*ranks, strict=True):
        assert {batch.step_targets for batch in step} == {
            sum((batch["labels"] != -100).sum() for batch in step)
        }
        for batch in step:
            served += Counter(each["line"] for each in batch.info).items()
            assert batch["input_ids"].size <= options.get("max_tokens", 1000)
    assert sorted(served) == [(line, len(sizes)) for line, sizes in enumerate(groups, 1)]


def test_a_group_that_does_not_fit_is_left_out_whole(grouped):
    store = grouped([[4, 4], [6, 6], [3]])
    with pytest.raises(tokenloom.DataError, match="seq_len=12 would do"):
        tokenloom.Loader(store, 10, objective=Together())
    with pytest.warns(tokenloom.TokenloomWarning, match="2 examples left out"):
        loader = tokenloom.Loader(store, 10, objective=Together(), overflow="fit")
    assert sorted(each["line"] for batch in loader for each in batch.info) == [1, 1, 3]


def test_a_state_is_refused_under_another_objective(grouped):
    store = grouped([[4, 4], [6, 6], [3]])
    state = tokenloom.Loader(store, 12, objective=Together()).state_dict()
    with pytest.raises(tokenloom.UsageError, match="objective"):
        tokenloom.Loader(store, 12).load_state_dict(state)
