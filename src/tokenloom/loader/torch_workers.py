"""A loader inside torch's `DataLoader`, whose workers each hold a copy of it.

Worker w of n takes every n-th batch from the w-th, so the `DataLoader` yields the loader's own
sequence. The copies are made anew for every pass from a loader that has not moved, so where the
next pass starts is kept in shared memory: an epoch, or in a mixture, the place of the last batch
that the training loop was given.
"""

from __future__ import annotations

import os
import sys
import uuid
import warnings
from collections.abc import Callable, Iterator
from itertools import islice
from types import FrameType
from typing import Any
from weakref import WeakValueDictionary

from tokenloom.core.errors import TokenloomWarning, UsageError
from tokenloom.loader.position import Position
from tokenloom.loader.schedule import BatchPlan, Schedule
from tokenloom.training.batch import Batch

_MOST_WORKERS = 128
_FRAMES_TO_FETCHER = 5
_LATEST, _BEFORE_ITS_PASS = range(2)
_by_token: WeakValueDictionary[str, _SharedPlace] = WeakValueDictionary()


class _SharedPlace:
    """The memory that a loader shares with its workers' copies."""

    def __init__(self, torch: Any, sources: int) -> None:
        self.token = uuid.uuid4().hex
        shape = _MOST_WORKERS + 1, _MOST_WORKERS
        self.next_epochs = torch.zeros(shape, dtype=torch.int32, device="cpu").share_memory_()
        # Each line is a pass, and then a position's batches, cursors and amounts.
        shape = 2, 2 + 2 * sources
        self.delivered = torch.zeros(shape, dtype=torch.int64, device="cpu").share_memory_()
        _by_token[self.token] = self

    def deliver(self, line: list[int]) -> None:
        latest = self.delivered[_LATEST]
        if latest[0] != line[0]:
            self.delivered[_BEFORE_ITS_PASS] = latest
            latest[0] = line[0]
        latest.copy_(latest.new_tensor(line))


class TorchWorkers:
    """Does nothing in a program that has not imported torch."""

    def __init__(
        self, loader_class: type, sources: int, original: _SharedPlace | None = None
    ) -> None:
        self._arguments = loader_class, sources
        self._original, self._process = original, os.getpid()
        self._own: _SharedPlace | None = None
        self._is_resumed = False
        self.epoch: int | None = None
        """In a worker: the epoch of its pass."""
        if torch := sys.modules.get("torch"):
            torch.utils.data.IterableDataset.register(loader_class)
            self._own = _SharedPlace(torch, sources)

    def __reduce__(self) -> tuple[Any, ...]:
        """A copy may be a spawned worker's, or a loader in its own right. It gets both places."""
        return TorchWorkers, (*self._arguments, self._own)

    @property
    def place(self) -> tuple[int, int] | None:
        """How many workers there are and which this is. None outside a worker."""
        info = (torch := sys.modules.get("torch")) and torch.utils.data.get_worker_info()
        if info and not self._with_main_process:
            raise UsageError("To use a loader in a DataLoader, import torch before making it.")
        return (info.num_workers, info.id) if info else None

    @property
    def have_run(self) -> bool:
        """Whether workers have served from copies of this loader, which itself has not moved."""
        return bool(self._own and not self.place and self._own.next_epochs.any())

    def resume(self, epoch: int | None) -> None:
        """In a worker: its next pass goes on from a saved state, which was in that epoch."""
        self.epoch, self._is_resumed = epoch, True

    def start_pass(self, schedule: Schedule, position: Position) -> Position:
        """In a worker whose copy of the loader is at `position`: where its pass starts."""
        passes, is_mixture = self._next_epoch, schedule.mixture is not None
        is_resumed, self._is_resumed = self._is_resumed, False
        if not is_resumed or self.epoch is None:
            if passes and not is_mixture:
                position = schedule.start(passes)
            self.epoch = schedule.epoch(position)
        self._with_main_process.next_epochs[self.place] = (passes if is_mixture else self.epoch) + 1
        if is_resumed or not is_mixture:
            return position
        delivered = self._last_delivered()
        if passes and not delivered:
            message = (
                "The mixture starts again, since no batch of the DataLoader's last pass is "
                "known to have been used. Either a collate_fn does not return the batch "
                "itself, or this version of torch does not let that be seen."
            )
            warnings.warn(message, TokenloomWarning, stacklevel=3)
        return delivered or position

    def own_share(
        self, schedule: Schedule, start: Position, rank: int, make: Callable[[BatchPlan], Batch]
    ) -> Iterator[tuple[Position, Batch]]:
        """A worker's batches, each after the start of the next round, where all workers resume."""
        assert self.place
        assert self.epoch is not None
        if schedule.epoch(start) > self.epoch:  # The state was saved as its epoch ended.
            return
        (workers, worker), plans = self.place, schedule.plans(start, rank)
        while len(turn := list(islice(plans, workers))) > worker:
            batch = make(plan := turn[worker])
            yield turn[-1].after, self._tracked(batch, plan.after) if schedule.mixture else batch

    def forget(self) -> None:
        if self._own and self.place is None:
            self._own.next_epochs.zero_()
            self._own.delivered.zero_()

    def _last_delivered(self) -> Position | None:
        """In a worker that has started a pass: where the passes before it came to."""
        delivered = self._with_main_process.delivered
        line = delivered[_LATEST].tolist()
        # Read second, since a quicker worker's batch may be delivered at any moment.
        if delivered[_LATEST, 0] == self._pass:
            line = delivered[_BEFORE_ITS_PASS].tolist()
        number, batches, *counts = line
        half = len(counts) // 2
        return Position(tuple(counts[:half]), tuple(counts[half:]), batches) if number else None

    def _tracked(self, batch: Batch, after: Position) -> Batch:
        """The batch, made to report `after` to the main process if it is ever delivered there."""
        tracked = _Tracked(batch)
        line = [self._pass, after.batches, *after.cursors, *after.drawn]
        vars(tracked).update(vars(batch), receipt=(self._with_main_process.token, line))
        return tracked

    @property
    def _with_main_process(self) -> Any:
        """In a worker. One that was spawned has unpickled its copy, and one that was forked not."""
        is_spawned = self._process == os.getpid() and self._original
        return self._original if is_spawned else self._own

    @property
    def _next_epoch(self) -> int:
        """In a mixture, which has no epochs, this counts the passes."""
        return int(self._with_main_process.next_epochs[self.place])

    @property
    def _pass(self) -> int:
        """The same in all of a pass's workers, and different in every pass."""
        assert self.place
        return self._next_epoch * (_MOST_WORKERS + 1) + self.place[0]


class _Tracked(Batch):
    """Workers run ahead of the loop, and a `DataLoader` tells nobody which batches it has given.

    But just as it gives one, it asks whether that is an exception, and `isinstance` reads this.
    """

    receipt: tuple[str, list[int]]

    @property  # type: ignore[misc]
    def __class__(self) -> type:
        if sys._getframe(1).f_code.co_name == "_process_data":
            token, line = self.receipt
            if shared := _by_token.get(token):
                shared.deliver(line)
        return _Tracked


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
