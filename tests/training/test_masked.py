import itertools
import random
from collections import Counter

import numpy as np
import pytest

import tokenloom
from tests.support import chat, real_data
from tokenloom import Loader, UsageError
from tokenloom.objectives import MaskedLM

BERT = "google-bert/bert-base-cased"
UNK, CLS, SEP, MASK = 100, 101, 102, 103
WORDS = [
    "the",
    "loom",
    "cloth",
    "thread",
    "is",
    "was",
    "woven",
    "red",
    "blue",
    "under",
    "over",
    "warp",
    "weft",
    "and",
    "of",
]

pytestmark = pytest.mark.filterwarnings("ignore:To fit seq_len")


@pytest.fixture(scope="module")
def texts():
    rng = random.Random(0)
    made = [" ".join(rng.choices(WORDS, k=rng.randint(1, 90))) for _ in range(300)]
    return [*made, "a [SEP] b [MASK] 🧵 c", "🧵"]


@pytest.fixture(scope="module")
def store(texts, tmp_path_factory):
    out = tmp_path_factory.mktemp("masked") / "s"
    return tokenloom.build([{"text": text} for text in texts], tokenizer=BERT, out=out)


def rows_of(batches):
    """Each row's example, the ids that the model gets, and the labels."""
    return [
        (
            info["line"],
            batch["input_ids"][row, :size].tolist(),
            batch["labels"][row, :size].tolist(),
        )
        for batch in batches
        for info, (row, _, size) in zip(batch.info, batch.places, strict=True)
    ]


def unmasked(ids, labels):
    return [token if label == -100 else label for token, label in zip(ids, labels, strict=True)]


@pytest.mark.parametrize("max_length", [None, 2, 21])
def test_framed_pieces_spell_each_document_once(texts, build, max_length):
    reference = pytest.importorskip("transformers").AutoTokenizer.from_pretrained(BERT)
    some = texts[-40:]
    built = build([{"text": text} for text in some], tokenizer=BERT, max_length=max_length)
    spelled = [[] for _ in some]
    for line, ids, labels in rows_of(Loader(built, 16, 8, shuffle=False, objective=MaskedLM())):
        assert (ids[0], ids[-1], labels[0], labels[-1]) == (CLS, SEP, -100, -100)
        assert 2 < len(ids) <= 16
        spelled[line - 1] += unmasked(ids, labels)[1:-1]
    assert spelled == reference(some, add_special_tokens=False)["input_ids"]


@pytest.mark.parametrize("rate", [0.15, 0.4, 1])
def test_the_share_of_tokens_and_what_becomes_of_them(store, rate):
    loader, fates, places = Loader(store, 64, 32, objective=MaskedLM(rate)), Counter(), []
    for _, ids, labels in rows_of(batch for _ in range(5) for batch in loader):
        eligible = [token not in (0, UNK, CLS, SEP, MASK) for token in unmasked(ids, labels)]
        chosen = [at for at, label in enumerate(labels) if label != -100]
        assert all(eligible[at] for at in chosen)
        assert len(chosen) == (max(round(rate * sum(eligible)), 1) if any(eligible) else 0)
        fates.update("mask" if ids[at] == MASK else ids[at] == labels[at] for at in chosen)
        assert not {ids[at] for at in chosen} & {0, UNK, CLS, SEP}
        places += [at / (len(ids) - 1) for at in chosen]
    shares = [fates[fate] / fates.total() for fate in ("mask", True, False)]
    assert shares == pytest.approx([0.8, 0.1, 0.1], abs=0.012)
    assert np.mean(places) == pytest.approx(0.5, abs=0.01)


def test_the_draw_depends_on_the_seed_the_epoch_and_the_example_alone(store):
    def epoch(number=0, **options):
        loader = Loader(store, 32, objective=MaskedLM(), **options)
        loader.seek(number)
        return sorted(rows_of(loader))

    first = epoch(batch_size=16)
    assert epoch(batching="bucket", max_tokens=200, shuffle=False) == first
    assert sorted(row for rank in range(3) for row in epoch(rank=rank, world_size=3)) == first
    for other in epoch(1, batch_size=16), epoch(seed=1, batch_size=16):
        assert sum(row in first for row in other) < len(first) / 10


def test_step_targets_counts_the_labels_of_every_rank(store):
    ranks = [
        list(Loader(store, 32, 5, objective=MaskedLM(), rank=rank, world_size=2, accumulate=2))
        for rank in range(2)
    ]
    for first in range(0, len(ranks[0]), 2):
        step = [batch for batches in ranks for batch in batches[first : first + 2]]
        assert {batch.step_targets for batch in step} == {
            sum((batch["labels"] != -100).sum() for batch in step)
        }


def test_resuming_gives_the_same_masks_and_needs_the_same_rate(store):
    loader, resumed = (Loader(store, 32, 8, objective=MaskedLM()) for _ in range(2))
    list(itertools.islice(loader, 3))
    resumed.load_state_dict(state := loader.state_dict())
    assert rows_of(resumed) == rows_of(loader)
    with pytest.raises(UsageError, match="objective"):
        Loader(store, 32, 8, objective=MaskedLM(0.2)).load_state_dict(state)


def test_what_cannot_work_is_refused(store, build):
    for stores, options, message in (
        (store, {"batching": "pack"}, "attend across"),
        (store, {"seq_len": 2}, "no room"),
        (build([{"text": "a"}]), {}, "needs a mask token"),
        (build([chat("a", "b")]), {}, "plain documents"),
    ):
        with pytest.raises(UsageError, match=message):
            Loader(stores, **{"seq_len": 32} | options, objective=MaskedLM())
    for rate in 0, 15, "0.15":
        with pytest.raises(UsageError, match="rate is a share"):
            MaskedLM(rate)


@pytest.mark.slow
def test_the_loss_is_berts_own(store):
    model = pytest.importorskip("transformers").AutoModelForMaskedLM.from_pretrained(BERT)
    batch = next(iter(Loader(store, 32, 4, objective=MaskedLM(), tensors="torch")))
    assert batch.loss(model).item() == pytest.approx(model(**batch).loss.item(), 1e-5)


@pytest.mark.slow
def test_the_loss_falls_in_training_on_real_text(build):
    torch, transformers = pytest.importorskip("torch"), pytest.importorskip("transformers")
    torch.manual_seed(0)
    model = transformers.AutoModelForMaskedLM.from_pretrained(BERT, num_hidden_layers=1)
    web = build(real_data("text/c4_demo.jsonl"), tokenizer=BERT)
    optimiser, losses = torch.optim.AdamW(model.parameters(), 2e-4), []
    for batch in itertools.islice(Loader(web, 64, 4, objective=MaskedLM(), tensors="torch"), 20):
        (loss := batch.loss(model)).backward()
        optimiser.step()
        optimiser.zero_grad()
        losses.append(loss.item())
    assert np.mean(losses[-5:]) < np.mean(losses[:5]) - 1
