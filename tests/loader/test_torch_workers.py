import itertools
import multiprocessing
import pickle

import pytest

from tests.support.stores import conversations
from tokenloom import Loader, UsageError

data = pytest.importorskip("torch.utils.data")
stateful = pytest.importorskip("torchdata.stateful_dataloader")
pytestmark = pytest.mark.filterwarnings("ignore:This DataLoader will create")


def told(batches):
    return [(batch.examples, batch.step_targets, batch["input_ids"].tolist()) for batch in batches]


@pytest.fixture(autouse=True)
def _stop_workers():
    """Left to the garbage collector, each would be waited on for five seconds."""
    earlier = set(multiprocessing.active_children())
    yield
    for worker in set(multiprocessing.active_children()) - earlier:
        worker.terminate()
        worker.join()


@pytest.fixture
def make(build):
    store = build(conversations(25))
    return lambda: Loader(store, 128, rank=1, world_size=2, tensors="torch")


@pytest.mark.parametrize(
    "options",
    [
        {"num_workers": 0},
        {"num_workers": 3},
        {"num_workers": 2, "persistent_workers": True},
        {"num_workers": 1, "persistent_workers": True, "multiprocessing_context": "spawn"},
    ],
)
@pytest.mark.slow
def test_a_data_loader_yields_the_loaders_own_epochs(make, options):
    plain, wrapped = make(), data.DataLoader(make(), batch_size=None, **options)
    assert len(wrapped) == len(plain)
    for _ in range(3):
        assert told(wrapped) == told(plain)


def test_a_state_that_workers_would_make_wrong_is_refused(make):
    loader = make()
    running = stateful.StatefulDataLoader(loader, batch_size=None, num_workers=2)
    next(iter(running))
    with pytest.raises(UsageError, match="StatefulDataLoader"):
        loader.state_dict()
    resized = stateful.StatefulDataLoader(
        Loader(loader.stores, 128), batch_size=None, num_workers=2
    )
    resized.load_state_dict(running.state_dict())
    with pytest.raises(UsageError, match="same sizes"):
        list(resized)


def test_a_data_loader_starts_where_a_restored_loader_is(make):
    plain, restored = make(), make()
    next(iter(plain))
    restored.load_state_dict(plain.state_dict())
    wrapped = data.DataLoader(restored, batch_size=None, num_workers=2)
    for _ in range(2):
        assert told(wrapped) == told(plain)


@pytest.mark.parametrize("workers", [0, 2, 3])
@pytest.mark.slow
def test_a_stateful_data_loader_resumes_at_every_step(make, workers):
    plain = make()
    expected = told(plain) + told(plain) + told(plain)
    running = stateful.StatefulDataLoader(make(), batch_size=None, num_workers=workers)
    for done, _ in enumerate(itertools.chain.from_iterable([running, running]), 1):
        resumed = stateful.StatefulDataLoader(make(), batch_size=None, num_workers=workers)
        resumed.load_state_dict(running.state_dict())
        rest = told(resumed) + told(resumed)
        assert len(rest) >= len(plain)
        assert rest[: len(plain)] == expected[done:][: len(plain)]
        if done > len(plain) + 1:
            break


@pytest.mark.parametrize(
    "options",
    [
        {"num_workers": 3},
        {"num_workers": 2, "persistent_workers": True},
        {"num_workers": 1, "persistent_workers": True, "multiprocessing_context": "spawn"},
    ],
)
@pytest.mark.slow
def test_a_mixture_goes_on_from_the_last_batch_that_the_loop_was_given(build, options):
    stores = {build(conversations(25)): 2, build(conversations(9, seed=1)): 1}
    plain, mixed = (
        Loader(stores, 128, accumulate=2, weight_by="labels", tensors="torch") for _ in range(2)
    )
    wrapped = data.DataLoader(pickle.loads(pickle.dumps(mixed)), batch_size=None, **options)
    for count in (5, 1, 8, 3):
        assert told(list(itertools.islice(wrapped, count))) == told(itertools.islice(plain, count))


@pytest.mark.slow
def test_a_mixture_that_was_resumed_goes_on_in_a_second_pass(build):
    stores = {build(conversations(25)): 2, build(conversations(9, seed=1)): 1}
    plain = Loader(stores, 128, tensors="torch")
    running, resumed = (
        stateful.StatefulDataLoader(Loader(stores, 128), batch_size=None, num_workers=2)
        for _ in range(2)
    )
    assert told(itertools.islice(running, 3)) == told(itertools.islice(plain, 3))
    resumed.load_state_dict(running.state_dict())
    for count in (4, 3):
        assert told(itertools.islice(resumed, count)) == told(itertools.islice(plain, count))
