import functools

import numpy as np
import pytest

import tokenloom
from tests.support.stores import documents
from tokenloom import Loader


def noisy(example, generator):
    size = len(example["input_ids"])
    return {**example, "noise": generator.random(), "ones": np.ones(size), "name": f"n{size}"}


def doubled(example, generator):
    return {key: np.tile(example[key], 2) for key in ("input_ids", "labels")}


def test_added_columns_depend_on_seed_epoch_and_example_alone(build):
    store = build(documents(range(2, 12)))

    def draws(loader):
        return {
            n: noise for b in loader for (_, n), noise in zip(b.examples, b["noise"], strict=False)
        }

    padded = Loader(store, batching="pad", batch_size=3, transform=noisy)
    first = draws(padded)
    assert first == draws(Loader(store, 16, transform=noisy))
    assert len({*first.values(), *draws(padded).values()}) == 20


def test_a_column_as_long_as_the_ids_is_laid_out_like_them(build):
    (batch,) = Loader(build(documents([3, 2])), 6, batch_size=2, transform=noisy, shuffle=False)
    assert batch["ones"].tolist() == [[1, 1, 1, 1, 1, 0], [0] * 6]
    assert (batch["name"], batch.step_targets) == (["n3", "n2"], 3)


def test_a_batch_of_filler_has_the_columns_too(build):
    (batch,) = Loader(build(documents([3])), batching="pad", rank=1, world_size=2, transform=noisy)
    assert (batch["noise"].tolist(), batch["ones"].tolist(), batch["name"]) == ([0], [[0]], [])


def test_changing_ids_needs_padding_and_leaves_step_targets_unknown(build):
    store = build(documents([3]))
    (batch,) = Loader(store, batching="pad", transform=doubled)
    assert (batch["input_ids"].shape, batch.step_targets) == ((1, 6), None)
    with pytest.raises(tokenloom.UsageError, match='batching="pad"'):
        Loader(store, 8, transform=doubled)


def test_a_transform_cannot_make_an_example_longer_than_seq_len(build):
    def lengthen(example, generator):
        return {key: np.append(example[key], [5] * 4) for key in ("input_ids", "labels")}

    store = build(documents([4]))
    assert next(iter(Loader(store, 8, batching="pad", transform=lengthen)))["labels"].shape == (
        1,
        8,
    )
    with pytest.raises(tokenloom.UsageError, match="8 tokens long, past seq_len=7"):
        next(iter(Loader(store, 7, batching="pad", transform=lengthen)))


def test_resuming_with_another_transform_is_refused_by_name(build):
    def quiet(example, generator):
        return example

    store = build(documents([4, 4]))
    state = Loader(store, 8, transform=noisy).state_dict()
    Loader(store, 8, transform=[functools.partial(noisy)]).load_state_dict(state)
    with pytest.raises(tokenloom.UsageError, match=r"transforms was \['noisy'\].*\['quiet'\]"):
        Loader(store, 8, transform=quiet).load_state_dict(state)
