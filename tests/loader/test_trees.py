import itertools
import pickle
from collections import Counter

import numpy as np
import pytest
from typer.testing import CliRunner

import tokenloom
from tests.support import ROOT, SMOLLM2, real_data, tokens
from tests.support.stores import documents
from tokenloom import Loader, UsageError
from tokenloom.cli import app

pytestmark = pytest.mark.filterwarnings("ignore:To fit seq_len")


def served(batches):
    """Each example's ids and labels, read along its path."""
    found = []
    for batch in batches:
        paths, labelled = batch.branches
        ids, labels = (
            np.asarray(batch[key]).ravel()[paths.values] for key in ("input_ids", "labels")
        )
        for start, stop in itertools.pairwise(paths.offsets):
            found.append(
                (ids[start:stop].tolist(), np.where(labelled, labels, -100)[start:stop].tolist())
            )
    return found


def packed(batches):
    return [
        tuple(batch[key][row, start : start + size].tolist() for key in ("input_ids", "labels"))
        for batch in batches
        for row, start, size in batch.places
    ]


def distinct(examples):
    return len({tuple(ids[:end]) for ids, _ in examples for end in range(1, len(ids) + 1)})


@pytest.mark.parametrize("seq_len", [24, 45, 70, 300])
def test_a_tree_serves_what_packing_does_and_each_beginning_once(forked, build, seq_len):
    stores = [forked(40, shard_bytes=2000), build(documents([5, 90, 30]))]
    trees, flat = (
        Loader(stores, seq_len, batching=each, overflow="fit") for each in ("tree", "pack")
    )
    assert trees.cuts == flat.cuts
    batches = list(trees)
    assert sorted(served(batches)) == sorted(packed(flat))
    for batch in batches:
        own = served([batch])
        assert distinct(own) == batch["input_ids"].size <= seq_len
        assert (
            batch.step_targets
            == batch.targets
            == sum(label >= 0 for _, labels in own for label in labels)
        )


def test_a_record_that_fits_is_never_parted(forked):
    store = forked(40)
    rows = Counter(
        line
        for batch in Loader(store, 70, batching="tree")
        for line in {each["line"] for each in batch.info}
    )
    examples = list(zip(tokens(store), store, strict=True))
    for line, count in rows.items():
        assert (count == 1) == (
            distinct([own for own, each in examples if each["line"] == line]) <= 70
        )
    assert set(rows.values()) > {1}


def test_a_mixture_resumes_on_other_ranks(forked):
    stores = {forked(30): 2, forked(9, seed=1): 1}

    def loader(**options):
        return Loader(stores, 100, batching="tree", **options)

    expected = [served([batch]) for batch in itertools.islice(loader(), 36)]
    stopped = loader(batch_size=2, accumulate=3)
    assert served(itertools.islice(stopped, 6)) == list(itertools.chain(*expected[:12]))
    for rank in range(3):
        (resumed := loader(rank=rank, world_size=3)).load_state_dict(stopped.state_dict())
        assert [served([batch]) for batch in itertools.islice(resumed, 8)] == expected[
            12 + rank :: 3
        ]


def test_a_released_store_and_a_pickled_batch():
    store = tokenloom.open(ROOT / "tests/released/v1/store")
    batches = pickle.loads(pickle.dumps(list(Loader(store, 512, 2, "tree"))))
    assert sorted(served(batches)) == sorted(tokens(store))


def test_what_a_tree_cannot_hold_is_refused(forked, build):
    store = forked(3)
    batch = next(iter(Loader(store, 100, batching="tree")))
    for call, message in (
        (batch.flat, "no flat form"),
        (batch.shifted, "packed or padded"),
        (lambda: Loader(store, batching="tree"), "needs seq_len"),
        (lambda: Loader(build([{"tokens": ["a"], "tags": ["O"]}]), 9, 1, "tree"), "attend across"),
        (
            lambda: list(
                Loader(store, 100, 1, "tree", transform=lambda each, _: {"w": each["labels"] > 0})
            ),
            "cannot hold w",
        ),
    ):
        with pytest.raises(UsageError, match=message):
            call()


def test_the_finding_and_the_plan_give_the_saving(forked):
    store = forked(20)
    by_line = itertools.groupby(
        zip(tokens(store), store, strict=True), lambda pair: pair[1]["line"]
    )
    tree, flat = (
        sum(distinct([own for own, _ in pairs]) for _, pairs in by_line),
        store.lengths.sum(),
    )
    assert (
        f'batching="tree", which computes {tree:,} tokens in place of {flat:,}'
        in store.findings[0].message
    )

    def plan(*flags):
        return CliRunner().invoke(app, ["plan", str(store.path), "--seq-len=200", *flags]).output

    assert f'batching="tree" would compute {tree:,} tokens an epoch, in place of {flat:,}' in plan()
    assert f"at most {tree:,} of {flat:,} tokens" in plan("--batching=tree")


def test_it_is_drawn_with_each_beginning_once(forked):
    store = forked(1, seed=5)
    drawn = CliRunner().invoke(app, ["show", str(store.path), "--tree"]).output
    assert (drawn.count("Be brief."), drawn.count("├── example")) == (1, len(store) - 1)
    assert "--tree" in CliRunner().invoke(app, ["show", str(store.path)]).output
    (batch,) = Loader(store, 200, 2, "tree")
    page = batch._repr_html_()
    assert f"a tree of {len(store)} examples" in page
    assert page.count("examples share this") == len(store) - 1 > 1


@pytest.mark.slow
def test_real_agent_conversations_cost_little_more_than_their_text(build):
    templates = pytest.importorskip("trl").__path__[0]
    template = f"{templates}/chat_templates/qwen3.jinja"
    store = build(
        real_data("agents/tau_airline.json"),
        tokenizer=SMOLLM2,
        chat_template=template,
        columns={"messages": "traj"},
    )
    batches = list(Loader(store, 16_384, batching="tree"))
    assert store.lengths.sum() > 8_300_000
    assert sum(batch["input_ids"].size for batch in batches) <= 1_150_000
    assert sorted(served(batches)) == sorted(packed(Loader(store, 16_384)))
