"""A loader under Lightning's `Trainer`."""

from __future__ import annotations

from collections.abc import Callable, Iterator, Mapping
from typing import TYPE_CHECKING, Any

from tokenloom.core.errors import UsageError
from tokenloom.core.extras import require
from tokenloom.loader.loader import Loader
from tokenloom.training.batch import Batch

if TYPE_CHECKING:
    from lightning import pytorch as lightning
else:
    lightning = require("lightning.pytorch", "lightning", "LoaderDataModule")


class LoaderDataModule(lightning.LightningDataModule):
    """Serves loaders to a `Trainer`, whose `training_step` returns `batch.loss(self.model)`.

    The loaders are made here, since only the trainer knows each process's rank. Lightning divides
    a loss by the count of accumulated batches, so these batches' losses are multiplied by it.
    Checkpoints hold the loader's place, and resume on any number of devices.

    Args:
        train: Gives a loader, when called with `rank`, `world_size`, `accumulate` and `tensors`.
        validation: The same, or it may give a dict of loaders.

    Example:
        data = LoaderDataModule(functools.partial(tokenloom.Loader, "chats.store", seq_len=2048))
        lightning.Trainer(accumulate_grad_batches=4).fit(module, data)
    """

    def __init__(
        self,
        train: Callable[..., Loader],
        validation: Callable[..., Loader | Mapping[str, Loader]] | None = None,
    ) -> None:
        super().__init__()
        if not callable(train) or not (validation is None or callable(validation)):
            raise UsageError(
                "LoaderDataModule makes the loaders, once it knows the ranks. Pass it "
                "functools.partial(tokenloom.Loader, store, seq_len=…)."
            )
        self._make_train, self._make_validation = train, validation
        self._train: _TrainingBatches | None = None

    def train_dataloader(self) -> Any:
        if self._train is None:
            trainer: Any = self.trainer
            loader = self._make(self._make_train, trainer.accumulate_grad_batches)
            self._train = _TrainingBatches(loader, trainer)
        return self._train

    def val_dataloader(self) -> Any:
        made = self._make(self._make_validation, 1) if self._make_validation else {}
        if isinstance(made, Loader):
            return _WholePass(made)
        return {name: _WholePass(loader) for name, loader in made.items()}

    def on_before_batch_transfer(self, batch: Any, dataloader_idx: int) -> Any:
        if self._train is not None:
            self._train.used = vars(batch).pop("state_after", self._train.used)
        return batch

    def _make(self, make: Callable[..., Any], accumulate: int) -> Any:
        trainer: Any = self.trainer
        ranks = trainer.distributed_sampler_kwargs or {"rank": 0, "num_replicas": 1}
        sizes = {"rank": ranks["rank"], "world_size": ranks["num_replicas"]}
        return make(**sizes, accumulate=accumulate, tensors="torch")


class _TrainingBatches:
    """Lightning fetches a mixture's batches one ahead, so the state is that of the last `used`."""

    def __init__(self, loader: Loader, trainer: Any) -> None:
        self._loader, self._trainer = loader, trainer
        self.used = loader.state_dict()

    def __len__(self) -> int:
        return len(self._loader)

    def __iter__(self) -> Iterator[Batch]:
        self._loader.load_state_dict(self.used)
        for batch in self._loader:
            if self._trainer.accumulate_grad_batches != self._loader.accumulate:
                raise UsageError("accumulate_grad_batches cannot change while a loader is in use.")
            vars(batch).update(loss_scale=batch.accumulate, state_after=self._loader.state_dict())
            yield batch

    def state_dict(self) -> dict[str, Any]:
        return self.used

    def load_state_dict(self, state: dict[str, Any]) -> None:
        self._loader.load_state_dict(state)
        self.used = self._loader.state_dict()
        if any(self.used[size] != state[size] for size in ("size", "world_size", "accumulate")):
            self._recount()

    def _recount(self) -> None:
        """Lightning ends steps and epochs by its own count of batches, which had another size."""
        loader, counted = self._loader, self._trainer.fit_loop.epoch_loop.batch_progress.current
        if loader.endless or self._trainer.limit_train_batches != 1:
            counted.increment_by(-counted.processed % loader.accumulate)
        elif counted.processed:
            done = len(loader) - loader.batches_left or len(loader)
            counted.increment_by(done - counted.processed)


class _WholePass:
    """Starts anew each time, though Lightning's sanity check leaves a pass unfinished."""

    def __init__(self, loader: Loader) -> None:
        if loader.endless:
            raise UsageError("Validation takes a loader that is no mixture, or a dict of them.")
        self._loader = loader

    def __len__(self) -> int:
        return len(self._loader)

    def __iter__(self) -> Iterator[Batch]:
        self._loader.seek(0)
        return iter(self._loader)
