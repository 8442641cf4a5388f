"""The losses on pairs, against a plain loop over single sequences and against TRL's trainers."""

import pickle

import pytest

import tokenloom
from tests.support import ROOT, chat
from tests.support.preferences import by_pair, dpo_leads, logprob, pair_loss, pairs, reward_leads
from tests.support.preloaded import torchrun
from tests.support.stores import REWRITING, tiny_model
from tests.support.training import gradient, torch, transformers
from tokenloom import Loader, TokenloomWarning, UsageError
from tokenloom.objectives import DPO, OwnLoss, Reward

BATCHINGS = {
    "tree": {"seq_len": 160},
    "pack": {"seq_len": 260, "batching": "pack", "batch_size": 2},
    "pad": {"batching": "pad", "batch_size": 4},
    "bucket": {"max_tokens": 600},
}
pytestmark = pytest.mark.filterwarnings("error::tokenloom.TokenloomWarning")


@pytest.fixture
def store(build):
    return build(pairs(9), chat_template=REWRITING)


def models(kind="Llama"):
    """One to train, and its reference."""
    return [tiny_model(kind, initializer_range=spread) for spread in (0.2, 0.1)]


def rewarder(kind="Llama", **more):
    config = tiny_model(
        kind, **{"initializer_range": 0.2, "num_labels": 1, "pad_token_id": 0} | more
    ).config
    return transformers.AutoModelForSequenceClassification.from_config(config).eval()


def expected(model, leads):
    (loss := pair_loss(leads)).backward()
    return loss.detach(), gradient(model)


def step(model, store, objective, batching="tree"):
    """The whole store as one optimiser step."""
    options, total = BATCHINGS[batching] | {"objective": objective}, 0
    for batch in Loader(store, **options, accumulate=len(Loader(store, **options)) + 1):
        (loss := batch.loss(model)).backward()
        total += loss.detach()
    return total, gradient(model)


def assert_same(found, wanted):
    torch.testing.assert_close(found, wanted, rtol=1e-4, atol=1e-4)


@pytest.mark.parametrize("batching", BATCHINGS)
@pytest.mark.parametrize("stored", [False, True])
def test_dpo(store, tmp_path, batching, stored):
    model, reference = models()
    objective = DPO(
        tokenloom.score(store, reference, tmp_path / "run") if stored else reference, 0.3
    )
    assert_same(
        step(model, store, objective, batching),
        expected(model, dpo_leads(model, reference, store, 0.3)),
    )
    assert not gradient(reference).any()


def test_a_run_serves_its_stores_views_and_no_other_store(store, build, tmp_path):
    (model, reference), other = models(), build(pairs(3, seed=1), chat_template=REWRITING)
    run = tokenloom.score(store, reference, tmp_path / "run")
    train, held = store.split(0.5)
    assert_same(
        step(model, held, DPO(run.path)), expected(model, dpo_leads(model, reference, held, 0.1))
    )
    of_view, second = (
        tokenloom.score(each, reference, tmp_path / str(len(each))) for each in (held, other)
    )
    leads = torch.cat([dpo_leads(model, reference, each, 0.1) for each in (other, held)])
    assert_same(step(model, [other, held], DPO([of_view, second])), expected(model, leads))
    for stores, wrong in (other, run), (train, of_view), (store, of_view), ([store, other], run):
        with pytest.raises(UsageError, match="a run of another store"):
            Loader(stores, 200, objective=DPO(wrong))


def test_a_batch_from_a_worker_does_not_carry_its_reference(store):
    model, reference = models()
    batch = next(iter(Loader(store, 160, objective=(objective := DPO(reference)))))
    assert len(sent := pickle.dumps(batch)) < sum(each.numel() for each in reference.parameters())
    assert pickle.loads(sent).loss(model) == batch.loss(model)
    assert repr(objective) == "DPO(beta=0.1)"


def test_a_reference_that_would_move_is_refused(store):
    model = tiny_model()
    with pytest.raises(UsageError, match="shares trained weights"):
        step(model, store, DPO(model))


def test_dpo_says_that_it_has_no_use_for_margins(build):
    with pytest.warns(TokenloomWarning, match="margins"):
        Loader(build(pairs(5, margins=True)), 300, objective=DPO(tiny_model()))


def test_label_smoothing_and_what_is_measured(store):
    model, reference = models()
    (batch,) = Loader(store, batching="pad", batch_size=9, shuffle=False, objective=DPO(reference))
    leads = dpo_leads(model, reference, store, 0.1)
    assert_same(
        batch.loss(model, label_smoothing=0.2), 0.8 * pair_loss(leads) + 0.2 * pair_loss(-leads)
    )
    assert_same((batch.metrics["margin"], batch.metrics["accuracy"]), (leads, (leads > 0).float()))


@pytest.mark.parametrize("batching", BATCHINGS)
@pytest.mark.parametrize("pad", [0, "<|im_end|>", None])
def test_reward(build, batching, pad):
    store = build(pairs(9, margins=True), chat_template=REWRITING)
    model = rewarder(pad_token_id=store.tokenizer.id_of(pad) if isinstance(pad, str) else pad)
    assert_same(step(model, store, Reward(), batching), expected(model, reward_leads(model, store)))


@pytest.mark.filterwarnings("ignore::UserWarning")
def test_reward_with_lora_and_checkpointing_computes_a_prompt_once(store):
    peft = pytest.importorskip("peft")
    config = peft.LoraConfig(
        task_type="SEQ_CLS", target_modules=["q_proj"], init_lora_weights=False
    )
    model, seen = peft.get_peft_model(rewarder(), config).train(), []
    model.gradient_checkpointing_enable()
    assert_same(step(model, store, Reward()), expected(model, reward_leads(model, store)))
    model.get_input_embeddings().register_forward_pre_hook(
        lambda _, ids: seen.append(ids[0].numel())
    )
    step(model, store, Reward())
    assert sum(seen) < 0.7 * store.lengths.sum()


@pytest.mark.parametrize("kind", ["Bert", "Bloom"])
def test_a_reward_model_that_cannot_share_is_padded(store, kind):
    model = rewarder(kind)
    with pytest.warns(TokenloomWarning, match="padded"):
        assert_same(step(model, store, Reward()), expected(model, reward_leads(model, store)))


def test_a_model_of_the_wrong_kind_is_refused(store, tmp_path):
    for model in tiny_model(), rewarder(num_labels=2):
        with pytest.raises(UsageError, match="num_labels=1"):
            step(model, store, Reward())
    with pytest.raises(UsageError, match="reward model"):
        tokenloom.score(store, rewarder(), tmp_path / "run")
    with pytest.raises(UsageError, match="AutoModelForCausalLM"):
        step(rewarder(), store, DPO(tiny_model()))


def test_logprobs_serve_a_loss_of_ones_own(build):
    store, model = build([chat("q", f"a{n}", label=n % 3 > 0) for n in range(6)]), tiny_model()
    for batching in "tree", "pad":
        (batch,) = Loader(store, 300, 6, batching, objective=OwnLoss())
        examples = [store[number] for _, number in batch.examples]
        assert_same(
            batch.logprobs(model), torch.stack([logprob(model, [each]) for each in examples])
        )
        assert (batch.step_targets, batch.sides) == (6, [each["side"] for each in examples])


def test_score_gives_each_sides_logprob_and_the_accuracy(store, tmp_path):
    model = models()[0]
    run = tokenloom.score(store, model, tmp_path / "run")
    assert run.examples()["logprob"].to_pylist() == pytest.approx(
        [logprob(model, [each]).item() for each in store], 1e-4
    )
    sums = torch.tensor(
        [[logprob(model, side).item() for side in sides] for sides in by_pair(store)]
    )
    means = sums / torch.tensor(
        [
            [sum((e["labels"] >= 0).sum() for e in side) for side in sides]
            for sides in by_pair(store)
        ]
    )
    assert run.metrics["chosen"]["logprob"] == pytest.approx(sums[:, 0].mean().item(), 1e-4)
    for name, values in ("accuracy", sums), ("accuracy_by_mean", means):
        assert 0 < run.metrics[name] == (values[:, 0] > values[:, 1]).sum().item() / 9 < 1

    queries = pytest.importorskip("tokenloom.explorer.queries")
    pytest.importorskip("duckdb")
    margins = queries.sql(run, "from pairs order by example")["margin"].to_pylist()
    assert margins == pytest.approx((sums[:, 0] - sums[:, 1]).tolist(), abs=1e-3)


def test_the_trainer_logs_margins_and_accuracy(store, tmp_path):
    from tokenloom.integrations.trainer import LoaderTrainer

    model, reference = models()
    leads, options = (
        dpo_leads(model, reference, store, 0.1),
        {"seq_len": 160, "objective": DPO(reference)},
    )
    steps = len(Loader(store, **options))
    settings = {
        "gradient_accumulation_steps": steps,
        "logging_steps": 1,
        "max_steps": 2,
        "save_strategy": "no",
    }
    arguments = transformers.TrainingArguments(
        tmp_path, use_cpu=True, disable_tqdm=True, learning_rate=1e-2, **settings
    )
    loaders = {
        "train_dataset": Loader(store, **options, accumulate=steps),
        "eval_dataset": Loader(store, **options),
    }
    trainer = LoaderTrainer(model, arguments, **loaders)
    before = trainer.evaluate()
    trainer.train()
    first, second = trainer.state.log_history[:2]
    wanted = {
        "loss": pair_loss(leads),
        "margin": leads.mean(),
        "accuracy": (leads > 0).float().mean(),
    }
    for name, value in wanted.items():
        assert [first[name], before[f"eval_{name}"]] == pytest.approx([value.item()] * 2, abs=1e-3)
    assert second["margin"] > first["margin"]


@pytest.mark.slow
def test_two_ranks(build, tmp_path):
    store = build(pairs(5), chat_template=REWRITING)
    (model, reference), scorer = models(), rewarder()
    for name, each in ("model", model), ("reference", reference), ("rewarder", scorer):
        each.save_pretrained(tmp_path / name)
    tokenloom.score(store, reference, tmp_path / "run")
    torchrun(2, ROOT / "tests/support/pair_ranks.py", store.path, tmp_path)
    found = torch.load(tmp_path / "gradients")
    wanted = dict.fromkeys(
        ("live", "stored"), expected(model, dpo_leads(model, reference, store, 0.3))[1]
    )
    wanted["reward"] = expected(scorer, reward_leads(scorer, store))[1]
    assert len(found) == 12
    assert_same(found, {key: wanted[key[0]] for key in found})


@pytest.mark.slow
@pytest.mark.parametrize("kind", ["DPO", "Reward"])
def test_trls_trainers_agree(build, small, tmp_path, kind):
    trl, datasets = pytest.importorskip("trl"), pytest.importorskip("datasets")
    # With nothing after the stop token, and one turn a side, TRL labels the same tokens.
    template = REWRITING.replace("?", "")
    rows = [
        row | {side: row[side][:1] for side in ("chosen", "rejected")}
        for row in pairs(6, margins=kind == "Reward")
    ]
    store = build(rows, chat_template=template)
    tokenizer = transformers.PreTrainedTokenizerFast(
        tokenizer_file=str(small / "tokenizer.json"),
        chat_template=template,
        eos_token="<|im_end|>",
        pad_token="<s>",
    )
    settings = {
        "use_cpu": True,
        "bf16": False,
        "gradient_checkpointing": False,
        "per_device_train_batch_size": 6,
    }
    if kind == "DPO":
        model, reference = models()
        found = step(model, store, DPO(reference, 0.3))
        config, data = (
            trl.DPOConfig(tmp_path, beta=0.3, **settings),
            datasets.Dataset.from_list(rows),
        )
        trainer = trl.DPOTrainer(
            model, reference, config, train_dataset=data, processing_class=tokenizer
        )
    else:
        model = rewarder(pad_token_id=tokenizer.pad_token_id)
        found = step(model, store, Reward())
        tokenloom.export(store, to="datasets", out=tmp_path / "exported")
        config, data = (
            trl.RewardConfig(tmp_path, **settings),
            datasets.load_from_disk(tmp_path / "exported"),
        )
        trainer = trl.RewardTrainer(model, config, train_dataset=data, processing_class=tokenizer)
    (batch,) = trainer.get_train_dataloader()
    (loss := trainer.compute_loss(model, batch)).backward()
    assert_same(found, (loss.detach(), gradient(model)))
