"""A loader under Lightning's `Trainer`."""

from __future__ import annotations

from collections.abc import Callable, Iterator, Mapping
from typing import TYPE_CHECKING, Any

from tokenloom.core.errors import UsageError
from tokenloom.core.extras import require
from tokenloom.integrations.accumulation import check_accumulation
from tokenloom.loader.loader import Loader
from tokenloom.training.batch import Batch

if TYPE_CHECKING:
    from lightning import pytorch as lightning
else:
    lightning = require("lightning.pytorch", "lightning", "LoaderDataModule")

State = dict[str, Any]


class LoaderDataModule(lightning.LightningDataModule):
    """Serves loaders to a `Trainer`, whose `training_step` returns `batch.loss(self.model)`.

    The loaders are made here, since only the trainer knows each process's rank. Lightning divides
    a loss by the count of accumulated batches, so these batches' losses are multiplied by it.
    Checkpoints hold the loader's place, and resume on any number of devices.

    Args:
        train: Gives a loader, when called with `rank`, `world_size` and `tensors`.
        validation: The same, but also given `accumulate=1`. It may give a dict of loaders.

    Examples:
        >>> data = LoaderDataModule(partial(tokenloom.Loader, "chats.store", 2048, accumulate=4))
        >>> lightning.Trainer(accumulate_grad_batches=4).fit(module, data)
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
        self._progress = _Progress()

    def setup(self, stage: str) -> None:
        trainer: Any = self.trainer
        if stage == "fit" and self._progress not in trainer.callbacks:
            trainer.callbacks.append(self._progress)

    def train_dataloader(self) -> Any:
        return _TrainingBatches(self._make(self._make_train), self._progress)

    def val_dataloader(self) -> Any:
        made = self._make(self._make_validation, accumulate=1) if self._make_validation else {}
        if isinstance(made, Loader):
            return _WholePass(made)
        return {name: _WholePass(loader) for name, loader in made.items()}

    def state_dict(self) -> State:
        return self._progress.trained

    def load_state_dict(self, state_dict: State) -> None:
        self._progress.trained = state_dict

    def _make(self, make: Callable[..., Any], **more: Any) -> Any:
        trainer: Any = self.trainer
        ranks = trainer.distributed_sampler_kwargs or {"rank": 0, "num_replicas": 1}
        return make(rank=ranks["rank"], world_size=ranks["num_replicas"], tensors="torch", **more)


class SealedBatch:
    """A `Batch` that is no dict, so that it comes through Lightning and DDP in one piece.

    They would rebuild a dict from its items, without what its loss needs.
    """

    def __init__(self, batch: Batch, state_after: State | None = None) -> None:
        self.batch, self.state_after = batch, state_after

    def __getattr__(self, name: str) -> Any:
        return getattr(object.__getattribute__(self, "batch"), name)

    def __getitem__(self, key: str) -> Any:
        return self.batch[key]

    def __contains__(self, key: str) -> bool:
        return key in self.batch

    def to(self, device: Any, **options: Any) -> SealedBatch:
        return SealedBatch(self.batch.to(device, **options), self.state_after)


class _Progress(lightning.Callback):
    """Lightning fetches a mixture's batches one ahead, so the loader's own state is too late."""

    def __init__(self) -> None:
        self.trained: State = {}
        """The loader's state after the last batch that was trained."""

    def on_train_batch_start(self, trainer: Any, module: Any, batch: Any, number: int) -> None:
        check_accumulation(batch, "accumulate_grad_batches", trainer.accumulate_grad_batches)
        self.trained = batch.state_after

    def on_train_start(self, trainer: Any, module: Any) -> None:
        """Lightning ends steps and epochs by its own count of batches, which had another size."""
        loader, then = trainer.train_dataloader.loader, self.trained
        now = {"size": loader.batch_size, "world_size": loader.world_size}
        if not then or (now | {"accumulate": loader.accumulate}).items() <= then.items():
            return
        counted = trainer.fit_loop.epoch_loop.batch_progress.current
        if loader.endless or trainer.limit_train_batches != 1:
            counted.increment_by(-counted.processed % loader.accumulate)
        elif counted.processed:
            done = len(loader) - loader.batches_left or len(loader)
            counted.increment_by(done - counted.processed)


class _TrainingBatches:
    """Each pass starts after the last batch that was trained."""

    def __init__(self, loader: Loader, progress: _Progress) -> None:
        self.loader, self._progress = loader, progress

    def __len__(self) -> int:
        return len(self.loader)

    def __iter__(self) -> Iterator[SealedBatch]:
        if self._progress.trained:
            self.loader.load_state_dict(self._progress.trained)
        return map(self._sealed, self.loader)

    def _sealed(self, batch: Batch) -> SealedBatch:
        batch.loss_scale = batch.accumulate
        return SealedBatch(batch, self.loader.state_dict())

    def state_dict(self) -> State:
        """Only tells Lightning that this can resume. It does not always restore these states."""
        return {}

    def load_state_dict(self, state: State) -> None:
        """The data module has the state."""


class _WholePass:
    """Starts anew each time, though Lightning's sanity check leaves a pass unfinished."""

    def __init__(self, loader: Loader) -> None:
        if loader.endless:
            raise UsageError("Validation takes a loader that is no mixture, or a dict of them.")
        self._loader = loader

    def __len__(self) -> int:
        return len(self._loader)

    def __iter__(self) -> Iterator[SealedBatch]:
        self._loader.seek(0)
        return map(SealedBatch, self._loader)
