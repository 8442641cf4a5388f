"""Records that are already ids."""

import math
import random

import pytest

import tokenloom
from tests.support import assistant, chat, tokens
from tests.support.preferences import token_logprobs
from tests.support.stores import conversations, documents, tiny_model
from tokenloom import Loader

IDS, LABELS = [5, 6, 7, 8, 9], [-100, -100, 7, -100, 9]
MASK = [0, 0, 1, 0, 1]


@pytest.mark.parametrize(
    "row",
    [
        {"input_ids": IDS, "labels": LABELS},
        {"input_ids": IDS, "labels": [5, *LABELS[1:]], "attention_mask": [1] * 5},
        {"input_ids": IDS, "loss_mask": [0.0, 0.0, 1.0, 0.0, 1.0], "position_ids": [0, 1, 2, 3, 4]},
        {"input_ids": IDS, "assistant_masks": list(map(bool, MASK))},
        {"input_ids": IDS, "completion_mask": [0, 0, 1, 1, 1], "assistant_masks": [0, 1, 1, 0, 1]},
        {"input_ids": IDS, "weights": MASK, "advantages": ""},
        {
            "prompt_ids": IDS[:2],
            "response_ids": [*IDS[2:], 0],
            "env_mask": [1, 0, 1, 1],
            "attention_mask": [*[1] * 5, 0],
        },
        {"input_ids": str(IDS), "labels": str(LABELS)},
        {"input_ids": [0, *IDS, 0], "labels": [0, *LABELS, 0], "attention_mask": [0, *[1] * 5, 0]},
        {"prompt_ids": IDS[:2], "completion_ids": IDS[2:], "env_mask": MASK[2:]},
        {
            "prompt_ids": [0, 5, 6],
            "prompt_mask": [0, 1, 1],
            "response_ids": IDS[2:],
            "response_mask": MASK[2:],
        },
    ],
)
def test_each_form_gives_the_same_example(build, row):
    store = build([row])
    assert (store.task, store.manifest.version, store.findings) == ("tokens", 2, [])
    assert tokens(store) == [(IDS, LABELS)]


def test_without_a_mask_all_of_it_or_of_its_completion_is_trained(build):
    whole, parts = {"input_ids": IDS}, {"prompt_ids": IDS[:3], "completion_ids": IDS[3:]}
    store = build([whole, parts, whole | parts])
    assert tokens(store) == [(IDS, [-100, *IDS[1:]]), *[(IDS, [-100] * 3 + IDS[3:])] * 2]


def test_the_rollouts_of_a_prompt_share_it_and_a_side_of_a_split(build):
    rows = [
        {"prompt_ids": [prompt] * 50, "completion_ids": [n] * 5, "advantages": n}
        for prompt in range(20)
        for n in range(30, 38)
    ]
    store = build(rows)
    assert sum(batch["input_ids"].size for batch in Loader(store, 200, batching="tree")) == 20 * (
        50 + 8 * 5
    )
    train, held = ({int(each["input_ids"][0]) for each in view} for view in store.split(0.4))
    assert (len(train) + len(held), bool(train), bool(held)) == (20, True, True)


@pytest.mark.parametrize(
    ("row", "code"),
    [
        ({"input_ids": [5, 261]}, "unknown-id"),
        ({"input_ids": [5, -1]}, "invalid-field"),
        ({"input_ids": [5, 2**70]}, "invalid-field"),
        ({"input_ids": [5, 6.5]}, "invalid-field"),
        ({"input_ids": [IDS]}, "invalid-field"),
        ({"input_ids": []}, "empty-text"),
        ({"input_ids": IDS, "labels": LABELS[1:]}, "wrong-length"),
        ({"input_ids": IDS, "labels": [*IDS[1:], -100]}, "wrong-label"),
        ({"input_ids": IDS, "loss_mask": [0, 0, 2, 1, 1]}, "invalid-field"),
        ({"input_ids": IDS, "position_ids": [0, 1, 0, 1, 2]}, "packed-record"),
        ({"input_ids": IDS, "seq_lengths": [2, 3]}, "packed-record"),
        ({"input_ids": IDS, "weights": [1, 1, -1, 1, 1]}, "invalid-weight"),
        ({"input_ids": IDS, "weights": [1, 1, math.inf, 1, 1]}, "invalid-weight"),
        ({"input_ids": IDS, "weights": math.nan}, "invalid-weight"),
        ({"input_ids": IDS, "weights": -2}, "invalid-weight"),
        ({"input_ids": IDS, "advantages": math.nan}, "invalid-field"),
        ({"prompt_ids": IDS, "completion_ids": [5], "logprobs": [0] * 6}, "wrong-length"),
        ({"prompt_ids": IDS}, "invalid-field"),
        ({"completion_ids": IDS}, "invalid-field"),
    ],
)
def test_bad_records(refusal, row, code):
    assert [(each.line, each.code) for each in refusal([{"input_ids": IDS}, row])] == [(2, code)]


def test_ids_beside_their_text_are_taken_when_asked_for(build):
    row = {"prompt": "q", "completion": "a", "prompt_ids": [5], "completion_ids": [6]}
    (finding,) = build([row]).findings
    assert (finding.level, "--task tokens" in finding.message) == ("warning", True)
    store = build([row], task="tokens")
    assert (tokens(store), store.findings[0].level) == ([([5, 6], [-100, 6])], "note")


def test_a_record_that_lacks_labels_or_the_others_floats_is_warned_of(build):
    store = build(
        [{"input_ids": IDS, "loss_mask": [0] * 5}, {"input_ids": IDS, "advantages": 2}],
        shard_bytes=1,
    )
    assert [(each.level, each.code) for each in store.findings] == [
        ("warning", "unlabelled"),
        ("warning", "floats"),
    ]
    assert [each["advantages"].tolist() for each in store] == [[0] * 5, [0, 2, 2, 2, 2]]


def rollouts(count, seed=0):
    """Of two prompts, whose completions often begin alike."""
    rng = random.Random(seed)
    for _ in range(count):
        completion = rng.choices([7, 8], k=rng.randint(1, 6))
        yield {
            "prompt_ids": [rng.choice([5, 6])] * 9,
            "completion_ids": completion,
            "advantages": rng.choice([-1.5, 0.5]),
            "logprobs": [-rng.randint(1, 64) / 8 for _ in completion],
            "weights": [rng.choice([0.5, 2]) for _ in completion],
        }


@pytest.mark.parametrize("batching", ["tree", "pack", "pad"])
def test_floats_are_laid_out_like_the_ids(build, batching):
    rows = list(rollouts(30))
    found = []
    for batch in Loader(build(rows), 64, 2, batching):
        labelled = batch["labels"] >= 0
        columns = [
            batch[key][labelled].tolist()
            for key in ("input_ids", "advantages", "logprobs", "weights")
        ]
        found += zip(*columns, strict=True)
        assert not any(batch[key][~labelled].any() for key in ("advantages", "logprobs", "weights"))
    assert sorted(found) == sorted(
        (number, row["advantages"], *floats)
        for row in rows
        for number, *floats in zip(
            row["completion_ids"], row["logprobs"], row["weights"], strict=True
        )
    )


@pytest.mark.parametrize("batching", ["tree", "pack", "pad"])
def test_a_policy_gradient_is_that_of_single_rollouts(build, batching):
    from tests.support.training import gradient, torch

    store, model = build(rollouts(12)), tiny_model(initializer_range=0.2)

    def gain(logprobs, floats):
        old, advantages = (torch.as_tensor(floats[key]) for key in ("logprobs", "advantages"))
        return ((logprobs - old).exp().clamp(max=2) * advantages).sum()

    sum(gain(token_logprobs(model, each), each) for each in store).backward()
    expected = gradient(model)
    for batch in Loader(store, 64, 5, batching):
        gain(batch.token_logprobs(model), batch).backward()
    torch.testing.assert_close(gradient(model), expected, rtol=1e-3, atol=1e-4)


@pytest.mark.filterwarnings("ignore::tokenloom.TokenloomWarning")
def test_a_long_document_is_split_and_a_long_rollout_ends_after_a_reply(build):
    ids = list(range(10, 20))
    rows = [
        {"input_ids": ids, "loss_mask": [0, 1, 1, 0, 0, 1, 1, 1, 1, 1]},
        {"input_ids": ids, "weights": ids},
    ]
    rows += [{"prompt_ids": ids, "completion_ids": ids}]
    expected = [ids[:3], ids[:6], ids[5:]]
    assert [own for own, _ in tokens(build(rows, max_length=6))] == expected
    batches = list(Loader(build(rows), 6, batching="pad", shuffle=False, overflow="fit"))
    assert [batch["input_ids"][0].tolist() for batch in batches] == expected
    assert batches[2]["weights"].tolist() == [[0, *ids[6:]]]


@pytest.mark.parametrize(
    "rows",
    [
        conversations(20),
        documents([4, 9]),
        list(rollouts(9)),
        [chat("q", assistant("a", weight=0.3))],
    ],
)
def test_an_export_reads_back_as_the_same_examples(build, tmp_path, rows):
    tokenloom.export(store := build(rows), to="parquet", out=tmp_path / "a.parquet")
    tokenloom.convert(tmp_path / "a.parquet", to="jsonl", out=tmp_path / "a.jsonl")
    for name in "a.parquet", "a.jsonl":
        assert (back := build(tmp_path / name)).fingerprint == store.fingerprint
        assert (tokens(back), back.schema) == (tokens(store), store.schema)
