import itertools

import pytest

from tests.support import chat
from tests.support.loading import forever
from tests.support.stores import REWRITING, conversations, dialogues, segments
from tokenloom import Loader, UsageError

datasets = pytest.importorskip("datasets")


def in_rows(rows):
    """The (ids, labels) of each example, row by row."""
    for row in rows:
        ends = itertools.pairwise(itertools.accumulate(row["seq_lengths"], initial=0))
        yield [(row["input_ids"][a:b], row["labels"][a:b]) for a, b in ends]


@pytest.mark.parametrize("options", [{"seq_len": 128}, {"batching": "pad"}])
def test_a_dataset_has_every_ranks_rows_for_the_rest_of_the_epoch(build, options):
    store = build(conversations(30))
    expected = list(map(segments, Loader(store, **options)))
    loader = Loader(store, **options, batch_size=2, rank=1, world_size=2, accumulate=3)
    assert list(in_rows(loader.to_dataset())) == expected
    next(iter(loader))
    state = loader.state_dict()
    assert list(in_rows(loader.to_dataset())) == expected[4:]
    assert loader.state_dict() == state


def test_a_stream_goes_on_for_ever_and_starts_again_on_each_pass(build):
    pytest.importorskip("torch")
    store = build(conversations(9))
    for stores in store, {store: 1, build(conversations(5, seed=1)): 2}:
        expected = list(map(segments, itertools.islice(forever(Loader(stores, 128)), 20)))
        loader = Loader(stores, 128, 3, tensors="torch")
        stream = loader.to_dataset(streaming=True)
        next(iter(loader))
        assert list(in_rows(stream.take(20))) == list(in_rows(stream.take(20))) == expected


def test_what_another_trainer_would_lose_is_refused(build):
    weighed = chat("a", "b")
    weighed["messages"][1]["weight"] = 0.5
    store = build(dialogues(4), chat_template=REWRITING)
    for loader, message in (
        (Loader(build([weighed]), 128), "without these batches' weights"),
        (Loader(store, 128, batching="tree"), "tree"),
        (Loader(store, prompts_only=True), "next-token"),
        (Loader(store, 128, drop_last=True), "dataloader_drop_last"),
    ):
        with pytest.raises(UsageError, match=message):
            loader.to_dataset()
    with pytest.raises(UsageError, match="endless"):
        Loader({store: 1}, 128).to_dataset(streaming=False)
