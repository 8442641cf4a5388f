"""A loader inside torch's `DataLoader`, whose workers each hold a copy of it.

Worker w of n takes every n-th batch from the w-th, so the `DataLoader` yields the loader's own
sequence. The copies are made anew for every epoch from a loader that has not moved, so the epoch
that each worker starts next is kept in shared memory.
"""

from __future__ import annotations

import sys
from collections.abc import Iterator
from itertools import islice
from types import FrameType
from typing import Any

from tokenloom.core.errors import UsageError
from tokenloom.loader.schedule import BatchPlan

_MOST_WORKERS = 128
_FRAMES_TO_FETCHER = 5


class TorchWorkers:
    """Does nothing in a program that has not imported torch."""

    def __init__(self, loader_class: type) -> None:
        self._next_epochs: Any = None
        if torch := sys.modules.get("torch"):
            torch.utils.data.IterableDataset.register(loader_class)
            self._next_epochs = torch.zeros(
                _MOST_WORKERS + 1, _MOST_WORKERS, dtype=torch.int32, device="cpu"
            )
            self._next_epochs.share_memory_()

    @property
    def place(self) -> tuple[int, int] | None:
        """How many workers there are and which this is. None outside a worker."""
        info = (torch := sys.modules.get("torch")) and torch.utils.data.get_worker_info()
        if info and self._next_epochs is None:
            raise UsageError("To use a loader in a DataLoader, import torch before making it.")
        return (info.num_workers, info.id) if info else None

    @property
    def next_epoch(self) -> int:
        return int(self._next_epochs[self.place])

    @property
    def have_run(self) -> bool:
        """Whether workers have served from copies of this loader, which itself has not moved."""
        return self._next_epochs is not None and not self.place and bool(self._next_epochs.any())

    def started(self, epoch: int) -> None:
        self._next_epochs[self.place] = epoch + 1

    def forget(self) -> None:
        if self._next_epochs is not None and self.place is None:
            self._next_epochs.zero_()


def refuse_plain_trainer() -> None:
    """transformers' own `Trainer` would take each batch for one example, and batch those again.

    It calls nothing of ours that could tell, so this looks at the fetcher that torch is making.
    """
    frame: FrameType | None = sys._getframe()
    for _ in range(_FRAMES_TO_FETCHER):
        if frame and frame.f_globals.get("__name__") == "torch.utils.data._utils.fetch":
            collator = frame.f_locals.get("collate_fn")
            collator = getattr(collator, "data_collator", collator)  # The user's own may suit.
            if getattr(collator, "__module__", "").startswith("transformers."):
                raise UsageError(
                    "The loader's batches are already whole, and this Trainer would batch them "
                    "again. Use tokenloom.integrations.trainer.LoaderTrainer in its place."
                )
        frame = frame and frame.f_back


def own_share(plans: Iterator[BatchPlan], workers: int, worker: int) -> Iterator[BatchPlan]:
    """A worker's plans. Each leads to the start of the next round, where all workers resume."""
    while len(turn := list(islice(plans, workers))) > worker:
        yield turn[worker]._replace(after=turn[-1].after)
