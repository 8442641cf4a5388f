"""accelerate, Lightning and TRL, each against a plain loop with the model's own loss."""

import itertools
from functools import partial

import pytest

from tests.support.stores import conversations, tiny_model
from tests.support.training import by_hand
from tokenloom import Loader, UsageError

torch = pytest.importorskip("torch")
transformers = pytest.importorskip("transformers")
pytestmark = pytest.mark.slow

STEPS = 7


@pytest.fixture(params=["one store", "a mixture"])
def stores(request, build):
    store = build(conversations(20))
    return store if request.param == "one store" else {store: 2, build(conversations(5, seed=1)): 1}


@pytest.fixture
def accelerated(tmp_path):
    from accelerate import Accelerator
    from accelerate.state import AcceleratorState, GradientState

    from tokenloom.integrations.accelerate import AcceleratedLoader

    def train(loader, steps, accumulate=None):
        accelerator = Accelerator(
            cpu=True, gradient_accumulation_steps=accumulate or loader.accumulate
        )
        model = tiny_model()
        model, optimiser = accelerator.prepare(model, torch.optim.SGD(model.parameters(), 0.1))
        batches = AcceleratedLoader(accelerator, loader)
        if (tmp_path / "state").exists():
            accelerator.load_state(tmp_path / "state")
        every = itertools.chain.from_iterable(itertools.repeat(batches))
        for batch in itertools.islice(every, steps * loader.accumulate):
            with accelerator.accumulate(model):
                accelerator.backward(batch.loss(model))
                optimiser.step()
                optimiser.zero_grad()
        accelerator.save_state(tmp_path / "state")
        return model.state_dict()

    yield train
    AcceleratorState._reset_state(reset_partial_state=True)
    GradientState._reset_state()


def test_accelerate_trains_and_resumes_on_other_sizes(stores, accelerated):
    torch.testing.assert_close(
        accelerated(Loader(stores, 128, 2, accumulate=2), 1), by_hand(stores, 1)
    )
    resumed = accelerated(Loader(stores, 128, 1, accumulate=4), STEPS - 1)
    torch.testing.assert_close(resumed, by_hand(stores, STEPS))
    with pytest.raises(UsageError, match="gradient_accumulation_steps=2"):
        accelerated(Loader(stores, 128), 1, accumulate=2)


def with_lightning(folder, stores, batch_size, checkpoint=None, validation=None, **more):
    lightning = pytest.importorskip("lightning")
    from tokenloom.integrations.lightning import LoaderDataModule

    class Module(lightning.LightningModule):
        def __init__(self):
            super().__init__()
            self.model = tiny_model()

        def training_step(self, batch):
            return batch.loss(self.model)

        def validation_step(self, batch):
            self.log("loss", batch.loss(self.model), batch_size=batch.step_targets)

        def configure_optimizers(self):
            assert (
                self.trainer.estimated_stepping_batches
            )  # As schedulers ask, which loads the data.
            return torch.optim.SGD(self.parameters(), 0.1)

    saving = lightning.pytorch.callbacks.ModelCheckpoint(
        folder, "{step}", save_top_k=-1, every_n_train_steps=1, auto_insert_metric_name=False
    )
    quiet = dict.fromkeys(("logger", "enable_progress_bar", "enable_model_summary"), False)
    trainer = lightning.Trainer(
        accelerator="cpu",
        accumulate_grad_batches=4 // batch_size,
        callbacks=[saving],
        **quiet | {"max_steps": STEPS} | more,
    )
    data = LoaderDataModule(
        partial(Loader, stores, 128, batch_size, accumulate=4 // batch_size), validation
    )
    trainer.fit(Module(), data, ckpt_path=checkpoint)
    return trainer


@pytest.mark.filterwarnings("ignore:Checkpoint directory|.*dirpath has changed")
def test_lightning_trains_and_resumes_at_every_step_on_any_size(stores, tmp_path):
    expected = by_hand(stores, STEPS)
    whole = with_lightning(tmp_path / "run", stores, 2)
    torch.testing.assert_close(whole.model.model.state_dict(), expected)
    for step, batch_size in itertools.product(range(1, 6), (1, 2, 4)):
        resumed = with_lightning(
            tmp_path / "more", stores, batch_size, tmp_path / f"run/{step}.ckpt"
        )
        torch.testing.assert_close(resumed.model.model.state_dict(), expected)


def test_lightnings_short_epochs_skip_nothing_and_validation_is_the_mean(stores, build, tmp_path):
    held_out = build(conversations(12, seed=2))
    validation = partial(Loader, held_out, 128)
    trainer = with_lightning(tmp_path, stores, 2, None, validation, limit_train_batches=2)
    torch.testing.assert_close(trainer.model.model.state_dict(), by_hand(stores, STEPS))
    (everything,) = Loader(held_out, batching="pad", batch_size=12, tensors="torch")
    expected = trainer.model.model(**everything).loss.detach()
    torch.testing.assert_close(trainer.callback_metrics["loss"], expected)


@pytest.mark.filterwarnings("ignore:Checkpoint directory|.*dirpath has changed")
def test_lightning_resumes_after_an_epoch_and_in_another_precision(stores, tmp_path):
    options = {"max_steps": -1, "limit_train_batches": 4, "precision": "64-true"}
    first = with_lightning(tmp_path, stores, 2, max_epochs=1, **options)
    first.save_checkpoint(tmp_path / "last.ckpt")
    resumed = with_lightning(tmp_path, stores, 2, tmp_path / "last.ckpt", max_epochs=3, **options)
    assert resumed.global_step > first.global_step
    weights = resumed.model.model.float().state_dict()
    torch.testing.assert_close(weights, by_hand(stores, resumed.global_step))


def with_trl(folder, loader, steps, checkpoint=None):
    trl = pytest.importorskip("trl")
    loader.stores[0].tokenizer.save_pretrained(folder / "tokenizer")
    settings = trl.SFTConfig(
        folder,
        max_length=None,
        max_steps=steps,
        per_device_train_batch_size=2,
        gradient_accumulation_steps=2,
        train_sampling_strategy="sequential",
        optim="sgd",
        learning_rate=0.1,
        lr_scheduler_type="constant",
        max_grad_norm=0,
        save_steps=1,
        use_cpu=True,
        bf16=False,
        disable_tqdm=True,
    )
    tokenizer = transformers.AutoTokenizer.from_pretrained(folder / "tokenizer")
    trainer = trl.SFTTrainer(
        tiny_model(), settings, train_dataset=loader.to_dataset(), processing_class=tokenizer
    )
    trainer.train(checkpoint)
    return trainer.model.state_dict()


def test_trl_trains_and_resumes_on_a_loaders_dataset(stores, tmp_path):
    expected = by_hand(stores, 3)
    torch.testing.assert_close(with_trl(tmp_path / "run", Loader(stores, 128), 3), expected)
    resumed = with_trl(
        tmp_path / "more", Loader(stores, 128), 3, str(tmp_path / "run/checkpoint-1")
    )
    torch.testing.assert_close(resumed, expected)
