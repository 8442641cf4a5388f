"""Shares of examples, tokens and labels, and phases."""

import itertools
import json
import random
from collections import Counter
from fractions import Fraction

import numpy as np
import pytest

import tokenloom
from tests.support import chat
from tests.support.loading import SIZES, forever, ranks, rows, take
from tests.support.stores import documents
from tokenloom import Loader

PHASES = [{"from_row": 21, "weights": [0, 1, 5]}, {"from_row": 50, "weights": [0.3, 1 / 7, 0]}]
MIXES = {
    "rows in phases": {"seq_len": 128, "phases": PHASES},
    "examples": {"seq_len": 128, "weight_by": "examples"},
    "tokens by blocks": {"max_tokens": 256, "weight_by": "tokens", "plan": "blocks"},
    "labels in phases": {"batching": "pad", "weight_by": "labels", "phases": PHASES},
}
every_mix = pytest.mark.parametrize("options", MIXES.values(), ids=MIXES)
pytestmark = [pytest.mark.usefixtures("small_blocks"), pytest.mark.once]


@pytest.fixture(scope="module")
def stores(tmp_path_factory, small):
    """Short documents, documents of any length, and chats that are mostly prompt."""
    rng = random.Random(0)
    sources = (
        documents(rng.choices(range(2, 12), k=90)),
        documents(rng.choices([3, 9, 40, 120], k=50)),
        [chat("m" * rng.randint(1, 70), "k" * rng.randint(1, 20)) for _ in range(60)],
    )
    options = {"tokenizer": small, "shard_bytes": 500, "workers": 1}
    built = (
        tokenloom.build(each, out=tmp_path_factory.mktemp("mix"), **options) for each in sources
    )
    return dict(zip(built, [1, 2, 3], strict=True))


def held(batch, unit):
    """What a batch of one row holds, from its arrays."""
    real = batch["input_ids"] != 0
    counts = {"rows": 1, "examples": len(batch.examples), "tokens": real.sum()}
    return int((counts | {"labels": (batch["labels"] != -100).sum()})[unit])


@pytest.mark.parametrize("unit", ["examples", "tokens", "labels"])
@pytest.mark.parametrize("options", [{"seq_len": 128}, {"batching": "pad", "plan": "blocks"}])
@pytest.mark.slow
def test_a_share_is_within_a_hundredth_over_any_thousand_rows(stores, options, unit):
    batches = list(itertools.islice(Loader(stores, **options, weight_by=unit), 1500))
    amounts = np.zeros((len(batches), 3))
    for row, batch in enumerate(batches):
        amounts[row, batch.examples[0][0]] = held(batch, unit)
    for start in range(0, 501, 50):
        totals = amounts[start : start + 1000].sum(axis=0)
        assert totals / totals.sum() == pytest.approx([1 / 6, 2 / 6, 3 / 6], abs=0.01)


def test_rows_come_in_the_order_in_which_their_middles_are_due(stores):
    served = list(itertools.islice(Loader(stores, 128, weight_by="labels"), 300))
    due = []
    for number, weight in enumerate(stores.values()):
        alone = Loader({store: float(n == number) for n, store in enumerate(stores)}, 128)
        given = 0
        for batch in itertools.islice(alone, 300):
            amount = held(batch, "labels")
            due.append((Fraction(2 * given + amount, weight), number, batch.examples))
            given += amount
    assert [batch.examples for batch in served] == [each[2] for each in sorted(due)[:300]]


@every_mix
@pytest.mark.slow
def test_rows_are_the_same_on_any_size_and_after_resuming_at_every_step(stores, options):
    whole = take(ranks(stores, options, SIZES[0]), options, 160)
    assert take(ranks(stores, options, SIZES[3]), options, 160)[:160] == whole
    running, seen = ranks(stores, options, (2, 2, 2)), 0
    steps = zip(*map(forever, running), strict=True)
    for sizes in itertools.islice(itertools.cycle([*SIZES, (2, 2, 2)]), 20):
        seen += sum(len(rows(batch, options)) for batch in next(steps))
        assert running[0].state_dict() == running[1].state_dict()
        resumed = ranks(stores, options, sizes)
        for loader in resumed:
            loader.load_state_dict(json.loads(json.dumps(running[0].state_dict())))
        assert take(resumed, options, 40)[:40] == whole[seen : seen + 40]


@every_mix
def test_each_source_gives_every_example_once_an_epoch(stores, options):
    pairs = [pair for b in itertools.islice(Loader(stores, **options), 400) for pair in b.examples]
    own = [number for store, number in pairs if store == 0]
    assert sorted(own[:90]) == sorted(own[90:180]) == list(range(90))


@every_mix
@pytest.mark.slow
def test_a_far_batch_is_found_as_a_run_would_come_to_it(stores, options):
    (loader, *_) = ranks(stores, options, (3, 200, 2))
    expected = list(itertools.islice(loader, 12))
    (fresh, *_) = ranks(stores, options, (3, 200, 2))
    for step in (11, 0, 6):
        found = fresh.batch_at(step)
        assert (found.examples, found.step_targets) == (
            expected[step].examples,
            expected[step].step_targets,
        )
    assert fresh.batch_at(10**7).examples


def test_phases_change_the_shares_at_their_rows(stores):
    loader = Loader(stores, batching="pad", batch_size=8, phases=PHASES)
    sources = [store for batch in itertools.islice(loader, 12) for store, _ in batch.examples]
    assert Counter(sources[:18]) == {0: 3, 1: 6, 2: 9}
    assert Counter(sources[21:45]) == {1: 4, 2: 20}
    assert Counter(sources[50:81]) == {0: 21, 1: 10}


def test_a_phase_may_be_added_on_resuming_and_one_given_as_a_step_keeps_its_row(stores):
    def make(batch_size, **more):
        return Loader(stores, batching="pad", batch_size=batch_size, names=[*"abc"], **more)

    phases = [{"from_step": 3, "weights": {"a": 1, "b": 0, [*stores][2]: 0}}]
    before, during, after = make(4), make(4, phases=phases), make(10, phases=phases)
    served = next(iter(before)).examples
    during.load_state_dict(before.state_dict())
    served += next(iter(during)).examples
    after.load_state_dict(during.state_dict())
    served += next(iter(after)).examples
    assert served[:12] == next(iter(make(12))).examples
    assert [store for store, _ in served[12:]] == [0] * 6
    with pytest.warns(tokenloom.TokenloomWarning, match="starts at row 30, as if"):
        make(10, phases=phases).load_state_dict(before.state_dict())


def test_a_phase_tells_apart_two_sources_of_one_path(stores):
    first, second = (tokenloom.open(next(iter(stores)).path) for _ in range(2))
    phases = [{"from_row": 0, "weights": {second: 0, first: 1}}]
    batch = next(iter(Loader({first: 1, second: 1}, 128, 4, phases=phases)))
    assert {store for store, _ in batch.examples} == {0}


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"weight_by": "token"}, "Did you mean 'tokens'"),
        ({"phases": PHASES[0]}, "is a list"),
        ({"phases": PHASES[::-1]}, "row 21 follows row 50"),
        ({"phases": [{"weights": [1, 1, 1]}]}, "one start"),
        ({"phases": [{"from_rows": 1, "weights": [1, 1, 1]}]}, "Did you mean 'from_row'"),
        ({"phases": [{"from_row": 0.5, "weights": [1, 1, 1]}]}, "whole number"),
        ({"phases": [{"from_row": 1, "weights": [1, 1]}]}, "each of 3 sources"),
        ({"phases": [{"from_row": 1, "weights": [0, 0, 0]}]}, "above 0"),
        (
            {"phases": [{"from_row": 1, "weights": {"a": 1}}], "names": [*"abc"]},
            "gives b 0 weights",
        ),
        ({"phases": [PHASES[0], {"from_step": 99, "weights": [1, 1, 1]}]}, "all by steps"),
        ({"names": [*"aab"]}, "different string"),
    ],
)
def test_a_mixture_that_makes_no_sense_is_refused(stores, options, message):
    with pytest.raises(tokenloom.UsageError, match=message):
        Loader(stores, 128, **options)


def test_shares_need_a_mixture_and_keep_their_unit(stores):
    with pytest.raises(tokenloom.UsageError, match="for a mixture"):
        Loader(list(stores), 128, weight_by="tokens")
    with pytest.raises(tokenloom.UsageError, match="weight_by was 'rows', and is now 'tokens'"):
        Loader(stores, 128, weight_by="tokens").load_state_dict(Loader(stores, 128).state_dict())
