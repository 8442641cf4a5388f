"""A reply's weight, from its record to the gradient."""

import itertools
import json
import math
import random

import numpy as np
import pyarrow as pa
import pyarrow.parquet as pq
import pytest

import tokenloom
from tests.support import assistant, call, chat, codes, tokens, user, write_lines
from tests.support.preferences import token_logprobs
from tests.support.stores import REWRITING, conversations, tiny_model
from tokenloom import Loader, UsageError

WEIGHTS = {"a": 0.25, "b": 1, "c": 3, "d": 0}


def weighed(count, seed=0):
    """Each reply is spelled in the letter of its weight."""
    rng = random.Random(seed)

    def turns(letters):
        letter = rng.choice(letters)
        return user("q" * rng.randint(1, 2)), assistant(
            letter * rng.randint(1, 4), weight=WEIGHTS[letter]
        )

    return [chat(*turns("abcd"), *turns("abcd"), *turns("abc")) for _ in range(count)]


@pytest.mark.parametrize(
    "options",
    [
        {},
        {"chat_template": REWRITING},
        {"history": "joined"},
        {"tokenizer": "mistral:v3"},
        {"tokenizer": "mistral:v3", "history": "joined"},
    ],
)
def test_each_label_has_its_replys_weight(build, options):
    if "tokenizer" in options:
        pytest.importorskip("mistral_common")
    rows = [*weighed(40), chat("<s>", assistant("aa", weight=0.25))]
    store = build(rows, **options)
    plain = [
        chat(*({**each, "weight": int(each.get("weight", 0) > 0)} for each in row["messages"]))
        for row in rows
    ]
    assert (store.manifest.version, tokens(store)) == (2, tokens(build(plain, **options)))
    for example in store:
        places = range(len(example["labels"]))
        for labelled, run in itertools.groupby(
            places, lambda at, labels=example["labels"]: labels[at] >= 0
        ):
            run = list(run)
            said = store.tokenizer.decode(example["input_ids"][run[:-1]].tolist())
            assert set(example["weights"][run]) == {WEIGHTS[said[-1]] if labelled else 0}


def test_weights_of_0_and_1_need_no_new_format(build):
    def rows(zero, one):
        return [chat("q", assistant("a", weight=zero), user("r"), assistant("b", weight=one))]

    store, spelled = build(rows(0, None)), build(rows(0.0, 1.0))
    assert (spelled.manifest.version, "weights" in spelled[0]) == (1, False)
    assert (spelled.fingerprint, spelled.hashes) == (store.fingerprint, store.hashes)


def test_a_store_is_the_same_wherever_its_shards_are_cut(build, tmp_path):
    rows = conversations(30) + weighed(3) + conversations(30, seed=1)
    whole, parted = build(rows), build(rows, shard_bytes=500)
    assert whole.fingerprint == parted.fingerprint
    assert (
        whole.column("weights").to_pylist()
        == parted.column("weights").to_pylist()
        == [each["weights"].tolist() for each in parted]
    )
    assert parted[0]["weights"].tolist() == (parted[0]["labels"] >= 0).tolist()
    assert (
        whole.fingerprint != build(json.loads(json.dumps(rows).replace("0.25", "0.5"))).fingerprint
    )


@pytest.mark.parametrize("weight", [-0.5, math.nan, math.inf, 1e300, "heavy", [1]])
def test_a_weight_must_be_a_finite_number_of_0_or_more(refusal, tmp_path, weight):
    rows = [chat("q", assistant("a", weight=weight))]
    pq.write_table(
        pa.Table.from_pylist([{"messages": [assistant("a", weight=weight)]}]),
        tmp_path / "a.parquet",
    )
    for source in rows, write_lines(tmp_path / "a.jsonl", rows), tmp_path / "a.parquet":
        assert codes(refusal(source)) == ["invalid-weight"]


@pytest.mark.parametrize("to", ["openai", "sharegpt"])
def test_convert_keeps_them(tmp_path, to):
    tokenloom.convert(rows := weighed(9), to=to, out=tmp_path / "a.jsonl")
    assert [each.messages for each in tokenloom.read(tmp_path / "a.jsonl")] == [
        each.messages for each in tokenloom.read(rows)
    ]
    with pytest.raises(tokenloom.DataError, match="cannot hold a weight"):
        tokenloom.convert(rows, to="mistral", out=tmp_path / "b.jsonl")


@pytest.mark.parametrize("batching", ["tree", "pack", "pad"])
@pytest.mark.slow
def test_the_loss_is_the_weighted_sum_over_the_count_of_labels(build, batching):
    from tests.support.training import gradient, torch

    # The last two have the same tokens, which a tree shares.
    rows = [*weighed(8), *(chat("q", assistant("a", weight=weight)) for weight in (0.5, 4))]
    stores = [
        build(each, chat_template=REWRITING, shard_bytes=900, workers=1)
        for each in (rows, conversations(3))
    ]
    model, examples = tiny_model(initializer_range=0.2), [*stores[0], *stores[1]]
    total = -sum(
        (token_logprobs(model, each) * torch.tensor(each.get("weights", 1))).sum()
        for each in examples
    )
    (total / sum((each["labels"] >= 0).sum() for each in examples)).backward()
    expected = gradient(model)
    for rank in range(2):
        for batch in Loader(stores, 400, 2, batching, rank=rank, world_size=2, accumulate=9):
            (batch.loss(model) / 2).backward()
    torch.testing.assert_close(gradient(model), expected, rtol=1e-4, atol=1e-5)


def test_they_resume_with_their_rows_and_are_never_lost_in_silence(build):
    store = build(weighed(40))
    expected, stopped = [batch["weights"] for batch in Loader(store, 200)], Loader(store, 200, 2)
    batch = next(iter(stopped))
    (resumed := Loader(store, 200)).load_state_dict(stopped.state_dict())
    assert np.array_equal([each["weights"] for each in resumed], expected[2:])
    for method in batch.flat, batch.shifted:
        with pytest.raises(UsageError, match="weights"):
            method()


def test_a_label_that_a_transform_adds_weighs_1(build):
    def label_all(example, _):
        return {"labels": example["input_ids"], "before": example["weights"].sum()}

    stores = [build([chat("q", assistant("a", weight=weight))]) for weight in (3, 1)]
    (batch,) = Loader(stores, batching="pad", batch_size=2, shuffle=False, transform=label_all)
    assert batch["weights"].sum(axis=1).tolist() == [
        stores[0].lengths[0] - 1 + extra for extra in (4, 0)
    ]


def test_nan_in_a_calls_arguments_is_null_whatever_its_key(build):
    def calling(value):
        return [chat("q", assistant(tool_calls=[call("f", weight=value)]))]

    assert tokens(build(calling(math.nan))) == tokens(build(calling(None)))


def test_a_transforms_own_column_of_that_name_stays_its_own(build):
    store, model = build(conversations(2)), tiny_model()
    (plain,), (added,) = (
        Loader(store, 400, transform=each)
        for each in (None, lambda each, _: {"weights": each["labels"] * 0.5})
    )
    assert added.loss(model) == plain.loss(model)
