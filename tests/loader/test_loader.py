"""The loader's promises, for every kind of batching."""

import itertools
import json
import pickle
import random
import shutil
from collections import Counter

import numpy as np
import pytest

import tokenloom
from tests.support import chat, python, tokens
from tests.support.loading import SIZES, forever, ranks, rows, take
from tests.support.stores import conversations, documents, segments
from tokenloom import Loader
from tokenloom.loader.pieces import PieceReader

KINDS = {
    "pack": {"seq_len": 128},
    "pad": {"batching": "pad"},
    "bucket": {"batching": "bucket", "max_tokens": 256},
    "pack in windows": {"seq_len": 128, "shuffle_window": 16},
    "pad in windows": {"batching": "pad", "shuffle_window": 16},
    "bucket in windows": {"max_tokens": 256, "max_examples": 3, "shuffle_window": 16},
    "pack by blocks": {"seq_len": 128, "plan": "blocks"},
    "pad by blocks": {"batching": "pad", "plan": "blocks"},
    "bucket by blocks, in windows": {"max_tokens": 256, "plan": "blocks", "shuffle_window": 8},
}
every_kind = pytest.mark.parametrize("options", KINDS.values(), ids=KINDS)

pytestmark = pytest.mark.usefixtures("small_blocks")


@pytest.fixture(scope="module")
def chats(tmp_path_factory, small):
    out = tmp_path_factory.mktemp("chats")
    return tokenloom.build(conversations(61), tokenizer=small, out=out, shard_bytes=600, workers=1)


@pytest.fixture(scope="module")
def texts(tmp_path_factory, small):
    records = documents(random.Random(0).choices(range(2, 100), k=23))
    return tokenloom.build(records, tokenizer=small, out=tmp_path_factory.mktemp("texts"))


@every_kind
@pytest.mark.parametrize("mixed", [False, True])
@pytest.mark.slow
@pytest.mark.once
def test_rows_are_the_same_for_any_world_size_and_batch_size(chats, texts, options, mixed):
    stores = {chats: 3, texts: 1} if mixed else [chats, texts]
    sequences = [take(ranks(stores, options, sizes), options, 200)[:200] for sizes in SIZES]
    assert all(sequence == sequences[0] for sequence in sequences)


@every_kind
@pytest.mark.parametrize("mixed", [False, True])
@pytest.mark.slow
@pytest.mark.once
def test_restoring_at_every_step_on_any_size_gives_the_rest(chats, texts, options, mixed):
    stores = {chats: 0.7, texts: 0.3} if mixed else chats
    whole = take(ranks(stores, options, SIZES[0]), options, 320)
    running, seen = ranks(stores, options, (2, 2, 2)), 0
    steps = zip(*map(forever, running), strict=True)
    for sizes in itertools.islice(itertools.cycle([*SIZES, (2, 2, 2)]), 35):
        seen += sum(len(rows(batch, options)) for batch in next(steps))
        assert running[0].state_dict() == running[1].state_dict()
        resumed = ranks(stores, options, sizes)
        for loader in resumed:
            loader.load_state_dict(json.loads(json.dumps(running[0].state_dict())))
        assert take(resumed, options, 20)[:20] == whole[seen : seen + 20]


@every_kind
def test_an_epoch_has_every_example_once_and_whole_in_a_new_order(chats, options):
    loader, orders = Loader(chats, **options), []
    for source in (
        loader,
        loader,
        Loader(chats, **options, seed=1),
        Loader(chats, **options, shuffle=False),
    ):
        batches = list(source)
        assert len(batches) == len(source)
        orders.append(tuple(number for batch in batches for _, number in batch.examples))
        assert sorted(orders[-1]) == list(range(len(chats)))
        stored = tokens(chats)
        assert [each for batch in batches for each in segments(batch)] == [
            stored[n] for n in orders[-1]
        ]
    assert len(set(orders)) == 4


def test_unshuffled_padding_is_in_input_order_and_a_list_is_joined(chats, texts):
    loader = Loader([chats, texts.path], batching="pad", batch_size=5, shuffle=False)
    expected = [(0, n) for n in range(len(chats))] + [(1, n) for n in range(len(texts))]
    assert [pair for batch in loader for pair in batch.examples] == expected


def test_rows_do_not_depend_on_where_a_store_lies(chats, tmp_path):
    here, there = Loader(chats, 128), Loader(shutil.copytree(chats.path, tmp_path / "moved"), 128)
    next(iter(here))
    there.load_state_dict(here.state_dict())
    assert [batch.examples for batch in here] == [batch.examples for batch in there]


def test_a_state_holds_for_the_same_examples_in_other_shards(chats, build):
    here, there = Loader(chats, 128), Loader(build(conversations(61), shard_bytes=999), 128)
    there.load_state_dict(here.state_dict())
    assert [segments(batch) for batch in here] == [segments(batch) for batch in there]
    with pytest.raises(tokenloom.UsageError, match="stores was"):
        Loader(build(conversations(61)[::-1]), 128).load_state_dict(here.state_dict())


def test_thirteen_examples_on_three_ranks_give_equal_steps(build):
    store = build(documents([4] * 13))
    epochs = [list(loader) for loader in ranks(store, KINDS["pad"], (2, 3, 1))]
    assert [len(epoch) for epoch in epochs] == [3, 3, 3]
    assert sorted(n for epoch in epochs for batch in epoch for _, n in batch.examples) == list(
        range(13)
    )
    filler = epochs[2][-1]
    assert (filler["labels"].shape[0], filler.examples, filler.step_targets) == (2, [], 3)
    assert (filler["labels"] == -100).all()


def test_step_targets_counts_the_whole_step_however_it_is_cut(build):
    store = build(documents([3, 9]))
    loaders = [Loader(store, 12)]
    for sizes in (2, 1, 1), (1, 1, 2), (1, 2, 1):
        loaders += ranks(store, KINDS["pad"], sizes)
    assert [batch.step_targets for loader in loaders for batch in loader] == [10] * 6


def test_a_state_saved_inside_a_step_keeps_that_steps_count(chats):
    loader, resumed = (Loader(chats, 128, accumulate=3) for _ in range(2))
    whole = [batch.step_targets for batch in Loader(chats, 128, accumulate=3)]
    next(iter(loader))
    resumed.load_state_dict(loader.state_dict())
    assert resumed.batches_left == len(whole) - 1
    assert [batch.step_targets for batch in resumed] == whole[1:]


def test_states_pass_through_new_processes_and_across_an_epochs_end(chats):
    script = (
        "import json, sys, tokenloom; loader = tokenloom.Loader(sys.argv[1], batching='pad');"
        "loader.load_state_dict(json.loads(sys.argv[2]));"
        "seen = [b.examples[0][1] for _, b in zip(range(int(sys.argv[3])), loader)];"
        "print(json.dumps([seen, loader.state_dict()]))"
    )
    loader = Loader(chats, batching="pad")
    state, seen = loader.state_dict(), []
    for count in (23, len(chats) - 23, 10):
        more, state = json.loads(python("-c", script, chats.path, json.dumps(state), count).stdout)
        seen += more
    assert seen == [b.examples[0][1] for b in itertools.islice(forever(loader), len(chats) + 10)]


def test_prefetching_never_runs_the_state_ahead(chats):
    eager, lazy = Loader(chats, 128, prefetch=8), Loader(chats, 128, prefetch=0)
    start = eager.state_dict()
    for _ in zip(eager, lazy, strict=True):
        assert eager.state_dict() == lazy.state_dict()
    batches = iter(eager)
    next(batches)
    eager.load_state_dict(start)
    assert next(batches).examples == next(iter(Loader(chats, 128))).examples


@pytest.mark.parametrize(
    "change",
    [{"seq_len": 130}, {"seed": 1}, {"shuffle": False}, {"batching": "pad"}, {"shuffle_window": 9}],
)
def test_any_other_change_on_resuming_is_refused_by_name(chats, texts, change):
    state = Loader(chats, 128).state_dict()
    with pytest.raises(tokenloom.UsageError, match=f"{next(iter(change))} was"):
        Loader(chats, **{"seq_len": 128} | change).load_state_dict(state)
    with pytest.raises(tokenloom.UsageError, match="stores was"):
        Loader(texts, 128).load_state_dict(state)


def test_shares_hold_in_every_prefix_and_a_small_source_is_reshuffled(chats, texts):
    loader = Loader({chats: 3, texts: 97}, batching="pad", batch_size=50)
    pairs = [pair for batch in itertools.islice(loader, 20) for pair in batch.examples]
    firsts = np.cumsum([store == 0 for store, _ in pairs])
    assert np.abs(firsts - 0.03 * np.arange(1, 1001)).max() < 1
    small = [number for store, number in pairs if store == 1]
    epochs = [tuple(small[n * 23 : n * 23 + 23]) for n in range(5)]
    assert all(sorted(epoch) == list(range(23)) for epoch in epochs)
    assert len(set(epochs)) == 5
    with pytest.raises(TypeError, match="endless"):
        len(loader)


def test_weights_may_change_on_resuming_and_shuffling_is_per_source(chats, texts):
    options = {"batching": "pad", "batch_size": 10, "shuffle": {texts: False}}
    before, after = Loader({chats: 1, texts: 1}, **options), Loader({chats: 1, texts: 4}, **options)
    seen = next(iter(before)).examples
    after.load_state_dict(before.state_dict())
    seen += next(iter(after)).examples
    assert [number for store, number in seen if store == 1] == list(range(5 + 8))
    assert [number for store, number in seen if store == 0] != list(range(5 + 2))


def test_sources_that_could_never_fill_a_row_or_do_not_match_are_refused(build, chats, templated):
    empty = build([{"text": ""}], on_error="skip")
    unlabelled = build([chat("a")], prompts=True)
    for stores in (empty, {chats: 1, empty: 1}, {chats: 1, unlabelled: 1}):
        with pytest.raises(tokenloom.DataError, match="empty-source"):
            Loader(stores, 128)
    with pytest.raises(tokenloom.UsageError, match="different vocabularies"):
        Loader([chats, build([{"text": "a"}], tokenizer=templated(None, "<a>", "<b>"))], 128)


def test_padding_is_found_by_length_when_the_pad_is_eos(build, tmp_path):
    from tests.support import vocabularies

    tokenizer = vocabularies.save(tmp_path / "t", vocabularies.definition(), pad_token="</s>")
    store = build([{"text": "\x08\t"}, {"text": "\n"}], tokenizer=tokenizer)
    (batch,) = Loader(store, batching="pad", batch_size=2, shuffle=False)
    assert batch["input_ids"].tolist() == [[11, 12, 2], [13, 2, 2]]
    assert batch["labels"].tolist() == [[-100, 12, 2], [-100, 2, -100]]
    assert batch["attention_mask"].tolist() == [[1, 1, 1], [1, 1, 0]]


def test_a_packed_batch_and_its_flat_form(build):
    (batch,) = Loader(build([{"text": "\x02\x03"}, {"text": "\x05"}]), 7, shuffle=False)
    assert {key: np.asarray(value).tolist() for key, value in batch.items()} == {
        "input_ids": [[5, 6, 2, 8, 2, 0, 0]],
        "labels": [[-100, 6, 2, -100, 2, -100, -100]],
        "position_ids": [[0, 1, 2, 0, 1, 0, 1]],
        "use_cache": False,
    }
    x, y, y_mask, sizes = pickle.loads(pickle.dumps(batch)).flat()
    assert (x[y_mask].tolist(), y[y_mask].tolist(), sizes) == ([5, 6, 8], [6, 2, 2], [3, 2, 2])


@pytest.mark.parametrize(("lengths", "budget"), [([2, 2, 2, 14], 30), ([*range(2, 90)] * 3, 100)])
def test_a_bucket_never_passes_its_budget(build, lengths, budget):
    store = build(documents(lengths))
    for most in (None, 2):
        shapes = [b["input_ids"].shape for b in Loader(store, max_tokens=budget, max_examples=most)]
        assert sum(count for count, _ in shapes) == len(lengths)
        assert all(count * longest <= budget and count <= (most or 99) for count, longest in shapes)


@pytest.mark.parametrize("count", [150, 6000])
def test_rows_are_full_and_most_examples_get_new_neighbours(build, count):
    lengths = [2 + int(size) % 500 for size in np.random.default_rng(0).lognormal(4, 0.7, count)]
    loader = Loader(build(documents(lengths)), 512)
    assert len(loader) <= -(-sum(lengths) / 0.995 // 512)
    first, second = ({n: set(b.examples) for b in loader for _, n in b.examples} for _ in range(2))
    kept = [len(first[n] & second[n]) - 1 >= len(first[n]) / 2 for n in range(count)]
    assert sum(kept) < 0.25 * count


def test_a_window_keeps_reads_local(chats):
    order = [n for batch in Loader(chats, 128, shuffle_window=16) for _, n in batch.examples]
    windows = [window for window, _ in itertools.groupby(number // 16 for number in order)]
    assert sorted(windows) == [0, 1, 2, 3]


def test_a_rank_reads_only_its_own_rows(chats, monkeypatch):
    read, original = [], PieceReader.__call__
    monkeypatch.setattr(
        PieceReader,
        "__call__",
        lambda self, table: read.append(len(table)) or original(self, table),
    )
    batches = list(Loader(chats, 128, rank=1, world_size=4))
    assert sum(read) == sum(len(batch.examples) for batch in batches) < len(chats) / 2


def test_the_rank_comes_from_the_environment_unless_given(chats, monkeypatch):
    given = [batch.examples for batch in Loader(chats, 128, rank=1, world_size=2)]
    monkeypatch.setenv("RANK", "1")
    monkeypatch.setenv("WORLD_SIZE", "2")
    assert [batch.examples for batch in Loader(chats, 128)] == given
    monkeypatch.setenv("WORLD_SIZE", "4")
    assert [batch.examples for batch in Loader(chats, 128, rank=1, world_size=2)] == given
    with pytest.raises(tokenloom.UsageError, match="rank="):
        Loader(chats, 128, world_size=2)


@pytest.mark.filterwarnings("ignore::tokenloom.TokenloomWarning")
@pytest.mark.parametrize("seq_len", [10, 100, 1000, 10_000])
def test_documents_keep_every_label_at_any_length_and_world_size(build, seq_len):
    store = build(documents([2, 9, 10, 11, 19, 20, 100, 101, 2500]))
    expected = Counter(pair for ids, _ in tokens(store) for pair in itertools.pairwise(ids))
    for world_size in (1, 2, 8):
        served = Counter()
        for batch in itertools.chain(*ranks(store, {"seq_len": seq_len}, (2, world_size, 1))):
            assert batch["input_ids"].shape == (2, seq_len)
            x, y, y_mask, _ = batch.flat()
            served.update(zip(x[y_mask].tolist(), y[y_mask].tolist(), strict=True))
        assert served == expected


def test_a_conversation_ends_after_its_last_reply_that_fits_or_is_left_out(build):
    store = build([chat("a", "b", "c" * 30, "d"), chat("moss " * 300, "green"), chat("a", "b")])
    with pytest.warns(
        tokenloom.TokenloomWarning, match="1 example shortened, 1 example left out"
    ) as told:
        loader = Loader(store, 48, batching="pad", batch_size=2, overflow="fit", shuffle=False)
    (batch,) = loader
    short = tuple(part[:-1] for part in tokens(store)[2])
    assert (len(told), batch.examples, segments(batch)) == (
        1,
        [(0, 0), (0, 2)],
        [short, tokens(store)[2]],
    )


def test_auto_refuses_to_lose_over_a_twentieth_and_error_to_lose_any(build):
    store = build([chat("a", "b" * 20)] * 30 + [chat("moss " * 30, "green")])
    with pytest.warns(tokenloom.TokenloomWarning):
        assert len(Loader(store, 48)) == 30
    with pytest.raises(
        tokenloom.DataError, match=f"seq_len={len(store[-1]['input_ids'])} would do"
    ):
        Loader(store, 48, overflow="error")
    both = f"seq_len=48 would do for 95% of the labels, and seq_len={store.lengths.max()} for all"
    with pytest.raises(tokenloom.DataError, match=both):
        Loader(store, 30)


def test_a_view_goes_wherever_a_store_does(chats):
    train, validation = chats.split(0.3)
    for view in (train, pickle.loads(pickle.dumps(validation))):
        served = [
            (n, each)
            for b in Loader(view, 128)
            for (_, n), each in zip(b.examples, segments(b), strict=True)
        ]
        assert sorted(served) == list(enumerate(tokens(view)))
    with pytest.raises(tokenloom.UsageError, match="stores was"):
        Loader(train, 128).load_state_dict(Loader(validation, 128).state_dict())


def test_stores_with_different_chat_templates_are_warned_of(build, recwarn):
    chatml, text = build(conversations(2)), build(documents([5]))
    Loader({chatml: 1, text: 1, build(conversations(3)): 1}, 256)
    assert not recwarn
    with pytest.warns(tokenloom.TokenloomWarning, match="different chat templates"):
        Loader({chatml: 1, build(conversations(2), chat_template="plain"): 1}, 256)


def test_verify_checks_each_shard_when_it_is_first_used(build):
    path = build(documents([900] * 6), shard_bytes=1500).path
    last = sorted(path.glob("*.arrow"))[-1]
    data = last.read_bytes()
    start = data.index(tokenloom.open(path)[5]["input_ids"].astype("<u2").tobytes())
    last.write_bytes(data[:start] + bytes(100) + data[start + 100 :])
    options = {"batching": "pad", "shuffle": False, "prefetch": 0}
    assert len(list(Loader(path, **options))) == 6
    batches = iter(Loader(path, **options, verify=True))
    assert [next(batches).examples for _ in range(4)] == [[(0, n)] for n in range(4)]
    with pytest.raises(tokenloom.DataError, match=f"{last.name} does not match its checksum"):
        next(batches)
