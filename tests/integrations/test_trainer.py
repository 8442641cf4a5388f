import pytest

from tests.support import chat
from tests.support.stores import conversations, tiny_model
from tests.support.training import by_hand, use_attention
from tokenloom import Loader, TokenloomWarning, UsageError

torch = pytest.importorskip("torch")
transformers = pytest.importorskip("transformers")


def trainer(folder, loader, evaluation=None, **more):
    from tokenloom.integrations.trainer import LoaderTrainer

    settings = {
        "optim": "sgd",
        "learning_rate": 0.1,
        "lr_scheduler_type": "constant",
        "max_grad_norm": 0,
    }
    settings |= {"gradient_accumulation_steps": loader.accumulate, "save_steps": 1, "use_cpu": True}
    arguments = transformers.TrainingArguments(folder, disable_tqdm=True, **settings | more)
    return LoaderTrainer(tiny_model(), arguments, train_dataset=loader, eval_dataset=evaluation)


@pytest.mark.parametrize("mixed", [False, True])
@pytest.mark.slow
def test_training_and_resuming_on_other_sizes_match_a_plain_loop(build, tmp_path, mixed):
    store = build(conversations(20))
    stores = {store: 1, build(conversations(5, seed=1)): 1} if mixed else store
    expected = by_hand(stores, 7)
    whole = trainer(tmp_path / "run", Loader(stores, 128, 2, accumulate=2), max_steps=7)
    whole.train()
    torch.testing.assert_close(whole.model.state_dict(), expected)
    for step in (2, 3, 4):
        resumed = trainer(
            tmp_path / f"from-{step}", Loader(stores, 128, 1, accumulate=4), max_steps=7
        )
        resumed.train(str(tmp_path / "run" / f"checkpoint-{step}"))
        torch.testing.assert_close(resumed.model.state_dict(), expected)


def test_epochs_are_the_loaders_and_evaluation_is_the_mean_over_labels(build, tmp_path):
    store = build(conversations(20))
    loader = Loader(store, 128, 4)
    run = trainer(
        tmp_path / "run", loader, Loader(store, 128), num_train_epochs=2, save_strategy="no"
    )
    assert run.train().global_step == 2 * len(loader)
    (everything,) = Loader(store, batching="pad", batch_size=20, tensors="torch")
    assert run.evaluate()["eval_loss"] == pytest.approx(
        run.model(**everything).loss.item(), rel=1e-5
    )


def test_resuming_epochs_with_another_step_size_names_the_steps_to_run(build, tmp_path):
    store, options = build(conversations(12)), {"batching": "pad"}
    trainer(tmp_path / "run", Loader(store, batch_size=2, **options), num_train_epochs=2).train()
    resumed = trainer(tmp_path / "more", Loader(store, batch_size=4, **options), num_train_epochs=2)
    with pytest.raises(UsageError, match="max_steps=8"):
        resumed.train(str(tmp_path / "run" / "checkpoint-4"))


def test_accumulation_that_disagrees_is_refused(build, tmp_path):
    run = trainer(
        tmp_path / "run", Loader(build(conversations(4)), 128), gradient_accumulation_steps=2
    )
    with pytest.raises(UsageError, match="accumulate=1"):
        run.train()


def test_label_smoothing_is_the_trainers_own(build, tmp_path):
    store = build(conversations(4))
    run = trainer(tmp_path, Loader(store, 512), label_smoothing_factor=0.2)
    (padded,) = Loader(store, batching="pad", batch_size=4, tensors="torch")
    expected = run.label_smoother(run.model(**padded), padded["labels"], shift_labels=True)
    torch.testing.assert_close(run.compute_loss(run.model, next(iter(run.train_dataset))), expected)


def test_under_flash_attention_it_trains_as_a_plain_loop_does(build, tmp_path, monkeypatch):
    store = build(conversations(20))
    run = trainer(tmp_path, Loader(store, 128, 4), max_steps=2)
    use_attention(run.model, "flash_attention_2", monkeypatch)
    run.train()
    torch.testing.assert_close(run.model.state_dict(), by_hand(store, 2))


def test_settings_that_would_have_no_effect_are_refused_or_warned_of(build, tmp_path):
    loader = Loader(build(conversations(4)), 128, 2)
    with pytest.raises(UsageError, match="per_device_train_batch_size=4"):
        trainer(tmp_path, loader, per_device_train_batch_size=4).train()
    with pytest.raises(UsageError, match="per_device_eval_batch_size=4"):
        trainer(tmp_path, loader, loader, per_device_eval_batch_size=4).evaluate()
    run = trainer(tmp_path, loader, per_device_train_batch_size=2, data_seed=1)
    with pytest.warns(TokenloomWarning, match="data_seed"):
        run.get_train_dataloader()
    run.compute_loss_func = lambda *_, **__: 0
    with pytest.raises(UsageError, match="compute_loss_func"):
        run.train()


def test_under_tensor_parallelism_the_loader_has_the_data_parallel_size(
    build, tmp_path, monkeypatch
):
    store = build(conversations(4))
    run = trainer(tmp_path, Loader(store, 128))
    monkeypatch.setattr(type(run.args), "world_size", 2)
    monkeypatch.setattr(run.model, "_tp_size", 2, raising=False)
    assert run.get_train_dataloader() is run.train_dataset
    run.train_dataset = Loader(store, 128, rank=0, world_size=2)
    with pytest.raises(UsageError, match="1 data-parallel rank"):
        run.get_train_dataloader()


def test_the_plain_trainer_is_told_which_to_use(build, tmp_path):
    arguments = transformers.TrainingArguments(tmp_path, use_cpu=True, disable_tqdm=True)
    loader = Loader(build(conversations(4)), 128, tensors="torch")
    with pytest.raises(UsageError, match="LoaderTrainer"):
        transformers.Trainer(tiny_model(), arguments, train_dataset=loader).train()


@pytest.mark.slow
def test_a_model_with_a_new_template_and_stop_token_stops_under_plain_transformers(build, tmp_path):
    template = (
        "{% for m in messages %}<|{{ m.role }}|>{{ m.content }}<|end|>{% endfor %}"
        "{% if add_generation_prompt %}<|assistant|>{% endif %}"
    )
    record, markers = chat("Colour?", "Teal."), ["<|user|>", "<|assistant|>", "<|end|>"]
    chats = build([record], chat_template=template, add_tokens=markers)
    loader = Loader({build([{"text": "k"}], add_tokens=markers): 1, chats: 4}, 32)
    settings = {"optim": "adamw_torch", "learning_rate": 0.01, "save_strategy": "no"}
    run = trainer(tmp_path, loader, max_steps=40, **settings)
    run.model.resize_token_embeddings(len(chats.tokenizer.pieces))
    run.train()
    run.save_model(tmp_path / "trained")

    tokenizer = transformers.AutoTokenizer.from_pretrained(tmp_path / "trained")
    model = transformers.AutoModelForCausalLM.from_pretrained(tmp_path / "trained")
    prompt = tokenizer.apply_chat_template(
        record["messages"][:1], add_generation_prompt=True, return_tensors="pt"
    )
    (output,) = model.generate(**prompt, max_new_tokens=30)
    assert output.tolist() == chats[0]["input_ids"].tolist()
    assert tokenizer.decode(output) == "<|user|>Colour?<|end|><|assistant|>Teal.<|end|>"


def test_a_mixture_saves_the_template_that_its_conversations_had(build, templated, tmp_path):
    bare = templated(None)
    fields = build([{"prompt": "a", "completion": "b"}], tokenizer=bare)
    chats = build([chat("a", "b")], tokenizer=bare, chat_template="chatml")
    for stores in {fields: 9, chats: 1}, {chats: 1, fields: 9}:
        with pytest.warns(TokenloomWarning, match="different chat templates"):
            trainer(tmp_path, Loader(stores, 128), max_steps=1).save_model(tmp_path / "saved")
        tokenizer = transformers.AutoTokenizer.from_pretrained(tmp_path / "saved")
        ids = tokenizer.apply_chat_template(chat("a", "b")["messages"]).input_ids
        assert ids == chats[0]["input_ids"].tolist()


def test_a_dict_of_evaluation_loaders_gives_a_loss_for_each(build, tmp_path):
    stores = {"a": build(conversations(6)), "b": build(conversations(4, seed=1))}
    loaders = {name: Loader(store, 128) for name, store in stores.items()}
    run = trainer(tmp_path, loaders["a"], loaders)
    metrics = run.evaluate()
    for name, store in stores.items():
        (everything,) = Loader(store, batching="pad", batch_size=6, tensors="torch")
        assert metrics[f"eval_{name}_loss"] == pytest.approx(run.model(**everything).loss.item())
