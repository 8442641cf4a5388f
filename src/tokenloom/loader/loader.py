"""The loader: stores in, one rank's batches out."""

from __future__ import annotations

import copy
import dataclasses
import inspect
import math
import os
import warnings
from collections import Counter
from collections.abc import Callable, Iterator, Mapping, Sequence
from functools import partial
from typing import Any, Literal, get_args

from tokenloom.core import registry
from tokenloom.core.errors import DataError, TokenloomWarning, UsageError, plural
from tokenloom.core.extras import require
from tokenloom.core.options import check_names
from tokenloom.loader import state
from tokenloom.loader.arguments import (
    LARGEST,
    check_rule,
    choose_batching,
    objective_for,
    optional,
    whole_number,
)
from tokenloom.loader.blocks import MOST_FOR_WHOLE, Planning, Unit
from tokenloom.loader.collate import Collator
from tokenloom.loader.datasets import as_dataset
from tokenloom.loader.mixture import Mixture
from tokenloom.loader.opening import StreamOpener
from tokenloom.loader.overflow import Overflow
from tokenloom.loader.phases import Phase, as_phases
from tokenloom.loader.pieces import PieceReader
from tokenloom.loader.plans import Batching, RowRule
from tokenloom.loader.position import Position
from tokenloom.loader.prefetch import prefetched
from tokenloom.loader.prompts import PromptCollator
from tokenloom.loader.ranks import find_rank
from tokenloom.loader.schedule import BatchPlan, Schedule
from tokenloom.loader.sources import Describer, Shuffle, Stores, as_sources
from tokenloom.loader.steps import BatchSetup, steps_for
from tokenloom.loader.torch_workers import TorchWorkers, refuse_plain_trainer
from tokenloom.loader.transforms import Chain, Transform, Transforming, as_transforms, name_of
from tokenloom.training.batch import Batch
from tokenloom.training.objectives import BY_NAME
from tokenloom.training.objectives.base import Objective
from tokenloom.training.varlen import has_flash_kernel

_MOST_BATCHES = 2**40


class Loader:
    """Packs, shuffles and mixes stores, and serves one rank's batches.

    All ranks share one sequence of rows. It is fixed by the stores' content, the options and the
    seed, and not by `batch_size`, `world_size` or `accumulate`. Iterating runs to the end of the
    epoch, and iterating again gives the next.

    Args:
        stores: A store, a view or a path. A list of them is joined. A dict of either to its weight
            is mixed, and endless.
        seq_len: The tokens in a packed row, or the most in any other.
        batch_size: The rows for each rank.
        batching: "pack", "tree", "pad" or "bucket". By default, the task's.
        shuffle: For a mixture, it may be a list or a dict, with a value for each source.
        seed: The same.
        rank: The data-parallel rank. By default from `torch.distributed`, or from `RANK`.
        world_size: The count of those ranks, found in the same way.
        accumulate: The batches in an optimiser step.
        overflow: How many labels may be lost to `seq_len`: any under "fit", 5% under "auto", and
            none under "error".
        transform: `transform(example, generator)` returns the example. A list runs in order.
        tensors: "numpy" or "torch".
        max_tokens: Under "bucket": the most in a batch, padding included.
        max_examples: Under "bucket": the most in a batch.
        shuffle_window: Shuffle within runs of this many neighbours, to keep reads local.
        prefetch: The batches that a thread makes ahead.
        pin_memory: For torch tensors. By default, where there is a GPU.
        prompts_only: Serve each context without its answer, for `model.generate`.
        tags: A dict for every source, or one for each, to come with its examples.
        sample_rate: That of a batch's audio.
        audio_root: Where the audio now is, if it has moved.
        context_keys: The columns to serve as conditions. By default, all.
        context_dropout: The chance that each condition is hidden.
        varlen: Put `batch.varlen` in the mapping. By default, where a flash kernel is installed.
        verify: Check each shard against its checksum when it is first used.
        objective: One of `tokenloom.objectives`, in place of the store's own.
        weight_by: What weights are shares of: "rows", "examples", "tokens" or "labels".
        phases: Later weights, each as `{"from_row": 90_000, "weights": [1, 3]}`.
        drop_last: Leave out an epoch's last step unless it is full.
        plan: "whole", or "blocks" for very large stores. "auto" chooses.
        names: One for each source, for `phases` and `batch.info`.
        **task_options: Those that a registered task declares.

    Examples:
        >>> for batch in tokenloom.Loader("chats.store", seq_len=2048, batch_size=8):
        ...     batch.loss(model).backward()
    """

    former: Callable[[], Loader] | None = None
    """Gives the loader that an earlier release made of the same recipe, to resume its states."""

    def __init__(
        self,
        stores: Stores,
        seq_len: int | None = None,
        batch_size: int = 1,
        batching: Batching | None = None,
        shuffle: Shuffle = True,
        seed: int | Sequence[int] | Mapping[Any, int] = 0,
        rank: int | None = None,
        world_size: int | None = None,
        accumulate: int = 1,
        overflow: Overflow = "auto",
        transform: Transform | Sequence[Transform] | None = None,
        tensors: Literal["numpy", "torch"] = "numpy",
        *,
        max_tokens: int | None = None,
        max_examples: int | None = None,
        shuffle_window: int | None = None,
        prefetch: int = 2,
        pin_memory: bool | None = None,
        prompts_only: bool = False,
        tags: Sequence[Mapping[str, Any]] | Mapping[Any, Any] | None = None,
        sample_rate: int = 16_000,
        audio_root: str | os.PathLike[str] | None = None,
        context_keys: Sequence[str] | None = None,
        context_dropout: float | Mapping[str, float] = 0.0,
        varlen: bool | None = None,
        verify: bool = False,
        objective: Objective | None = None,
        weight_by: Unit = "rows",
        phases: Sequence[Mapping[str, Any]] | None = None,
        drop_last: bool = False,
        plan: Planning = "auto",
        names: Sequence[str | None] | Mapping[Any, str] | None = None,
        **task_options: Any,
    ) -> None:
        if task_options:
            others = registry.declared(registry.specs().values(), "loader_options")
            check_names(task_options, [*inspect.signature(Loader).parameters, *others], "argument")
        seq_len, max_tokens = (
            optional("seq_len", seq_len, 2, LARGEST),
            optional("max_tokens", max_tokens, 2),
        )
        max_examples = optional("max_examples", max_examples, 1)
        shuffle_window = optional("shuffle_window", shuffle_window, 1)
        self.seq_len, self.prompts_only = seq_len, prompts_only
        self.batch_size = whole_number("batch_size", batch_size, 1, LARGEST)
        self.accumulate = whole_number("accumulate", accumulate, 1, LARGEST)
        self.rank, self.world_size = find_rank(rank, optional("world_size", world_size, 1, LARGEST))
        check_names([overflow], get_args(Overflow), "overflow")
        check_names([tensors], ("numpy", "torch"), "tensors")
        check_names([weight_by], get_args(Unit), "weight_by")
        check_names([plan], get_args(Planning), "plan")
        self.weight_by = weight_by

        self.sources = as_sources(stores, shuffle, seed, tags, names, verify=verify)
        self.stores = [store for source in self.sources for store in source.stores]
        if prompts_only and self.stores[0].schema.with_role("side"):
            raise UsageError("Each side would give its prompt again. Build with --reply chosen.")
        self.objective = objective_for(self.stores, objective)
        batching = batching or ("bucket" if max_tokens else None)
        self.batching = choose_batching(
            self.stores, self.objective, batching, prompts_only=prompts_only
        )
        self.rule = RowRule(self.batching, seq_len, max_tokens, max_examples)
        check_rule(self.rule, self.stores, self.objective, self.batch_size)
        if varlen and self.batching != "pack":
            raise UsageError("varlen is for packed batches. The others need no such boundaries.")
        self._varlen = self.batching == "pack" and (
            has_flash_kernel() if varlen is None else varlen
        )
        self._read = PieceReader(self.stores)
        self._open_streams = StreamOpener(
            self.sources,
            self._read,
            self.objective,
            self.rule,
            shuffle_window,
            overflow,
            prompts_only,
        )
        self._follows_state = plan == "auto"
        if plan == "auto":
            plan = "blocks" if sum(map(len, self.stores)) > MOST_FOR_WHOLE else "whole"
        self.plan: str = plan
        """The plan in use, which is never "auto"."""
        sizes = self.batch_size, self.world_size, self.accumulate
        weights = self._phases(phases, math.prod(sizes))
        streams, self.cuts = self._open_streams(is_whole=plan == "whole")
        mixture = Mixture(streams, weights, weight_by) if weights else None
        self.schedule = Schedule(streams, mixture, *sizes, bool(drop_last))
        self._fixed = {
            "stores": [[store.fingerprint for store in source.stores] for source in self.sources],
            "mixture": self.endless,
            "weight_by": weight_by,
            "seq_len": seq_len,
            "batching": self.batching,
            "shuffle": [source.shuffle for source in self.sources],
            "seed": [source.seed for source in self.sources],
            "prompts_only": prompts_only,
            "overflow": overflow,
            "transform": transform is not None,
            "max_tokens": max_tokens,
            "max_examples": max_examples,
            "shuffle_window": shuffle_window,
        }
        self._position = self.schedule.past_dropped_rows(self.schedule.start())

        if objective is not None and type(objective) is not BY_NAME.get(
            self.stores[0].manifest.objective
        ):
            self._fixed["objective"] = repr(objective)
        task_options |= {"sample_rate": sample_rate, "audio_root": audio_root}
        task_options |= {"context_keys": context_keys, "context_dropout": context_dropout}
        transforms = as_transforms(transform)
        self._steps = steps_for(
            BatchSetup(
                self.stores, self.rule, self.sources[0].seed, prompts_only, transforms, task_options
            )
        )
        self._collate = self._collator(transforms)
        self._settings = {
            name: value for step in self._steps for name, value in step.settings.items()
        }
        if transforms:
            self._settings["transforms"] = list(map(name_of, transforms))
        self.unknown_tokens: Counter[str] = Counter()
        self._prefetch = whole_number("prefetch", prefetch, 0)
        self._to_tensor, self._pin = None, False
        if tensors == "torch":
            torch = require("torch", "torch", 'tensors="torch"')
            self._to_tensor = torch.from_numpy
            self._pin = pin_memory is not False and torch.cuda.is_available()
        self._workers = TorchWorkers(Loader, len(self.sources))

    def __len__(self) -> int:
        """The batches in an epoch."""
        return self.schedule.batches_left(self.schedule.start())

    def __bool__(self) -> bool:
        return True

    def __repr__(self) -> str:
        """It reads no index, as `len` might."""
        examples = plural(sum(map(len, self.stores)), "example")
        sources = f" in a mixture of {len(self.sources)}" if self.endless else ""
        sizes = {"batching": self.batching, "seq_len": self.seq_len, "batch_size": self.batch_size}
        sizes |= {"max_tokens": self.rule.max_tokens, "accumulate": self.accumulate}
        stated = ", ".join(f"{name}={value!r}" for name, value in sizes.items() if value)
        return f"<Loader of {examples}{sources}: {stated}, rank {self.rank} of {self.world_size}>"

    def __iter__(self) -> Iterator[Batch]:
        refuse_plain_trainer()
        if self._workers.place:
            self._position = self._workers.start_pass(self.schedule, self._position)
            own = self._workers.own_share(self.schedule, self._position, self.rank, self._make)
            return self._serve(own, 0)
        self._workers.forget()
        plans = self.schedule.plans(self._position, self.rank)
        return self._serve(((plan.after, self._make(plan)) for plan in plans), self._prefetch)

    @property
    def endless(self) -> bool:
        """Whether it is a mixture, which has no epochs."""
        return self.schedule.mixture is not None

    @property
    def epoch(self) -> int:
        """The epoch of the next batch, from 0. A mixture's is always 0."""
        return self.schedule.epoch(self._position)

    @property
    def batches_left(self) -> int:
        """The count of batches that remain in this epoch."""
        return self.schedule.batches_left(self._position)

    def seek(self, epoch: int = 0) -> None:
        """Go to the start of an epoch.

        Args:
            epoch: Its number, from 0.

        Examples:
            >>> loader.seek(0)
        """
        if epoch and self.schedule.mixture and self.schedule.mixture.phases[1:]:
            raise UsageError("A mixture in phases has no epochs to go to. Restore a state instead.")
        self._move_to(self.schedule.start(epoch))

    def batch_at(self, step: int) -> Batch:
        """Make any one batch of the run, without replaying it. The loader does not move.

        The run is one with this loader's arguments from its start.

        Args:
            step: The batch's number, from 0. A trainer's step `n`, counted from 1, has the
                `accumulate` batches from `(n - 1) * accumulate` on.

        Returns:
            This rank's batch.

        Examples:
            >>> places = [(each["file"], each["line"]) for each in loader.batch_at(1234).info]
        """
        position = self.schedule.before_batch(whole_number("step", step, 0, _MOST_BATCHES))
        return self._make(next(self.schedule.plans(position, self.rank)))

    def to_dataset(self, *, streaming: bool | None = None) -> Any:
        """The rows from the loader's place on, for all ranks, as a `datasets` object.

        Each has `input_ids`, `labels` and the `seq_lengths` of its examples, which TRL's
        `SFTTrainer` takes as they are. The loader does not move.

        Args:
            streaming: Gives an `IterableDataset` that goes on for ever, as a mixture's always
                does. Otherwise it is a `Dataset`, in memory, of the rest of the epoch.

        Returns:
            A `datasets.Dataset` or `IterableDataset`.

        Examples:
            >>> SFTTrainer(model, SFTConfig(max_length=None), train_dataset=loader.to_dataset())
        """
        if self.endless and streaming is False:
            raise UsageError("A mixture is endless, so its dataset can only be streamed.")
        if self.schedule.drop_last and not self.endless:
            raise UsageError("The trainer will make the batches. Give it dataloader_drop_last.")
        streaming = bool(streaming or self.endless)
        twin = copy.copy(self)
        twin.schedule = dataclasses.replace(self.schedule, world_size=1, accumulate=1)
        twin._position = self.schedule.settled(self._position)
        twin._to_tensor, twin._pin = None, False
        return as_dataset(partial(twin._every_batch, endless=streaming), streaming=streaming)

    def state_dict(self) -> dict[str, Any]:
        """The place after the last batch that was consumed.

        Returns:
            A small JSON object, which is the same on every rank.

        Examples:
            >>> checkpoint = {"model": model.state_dict(), "data": loader.state_dict()}
        """
        if self._workers.have_run:
            raise UsageError(
                "A DataLoader's workers have the loader's place, and this process does not. "
                "Use torchdata's StatefulDataLoader and save its state, or use no workers."
            )
        fixed = self._fixed_under(self.plan, self.schedule)
        return state.save(self._position, self.schedule, fixed, self._settings, self._workers.epoch)

    def load_state_dict(self, state_dict: Mapping[str, Any]) -> None:
        """Resume. The sizes, `drop_last`, the weights and the phases may have changed.

        Args:
            state_dict: What `state_dict` gave.

        Raises:
            UsageError: Naming anything else that has changed, such as `seq_len` or a store.

        Examples:
            >>> loader.load_state_dict(checkpoint["data"])
        """
        saved = state.parse(state_dict)
        if former := self._former_for(saved):
            self._become(former, saved)
        else:
            self._restore(saved)

    def _former_for(self, saved: state.State) -> Loader | None:
        """For a state that is not this loader's, and that release 0.1 may have saved."""
        is_own = all(saved.fixed.get(name) == self._fixed[name] for name in ("stores", "weight_by"))
        if not self.former or is_own or saved.fixed["weight_by"] != "rows":
            return None
        try:
            return self.former()
        except DataError:  # That release could not have read these files, so the state is not its.
            return None

    def _become(self, former: Loader, saved: state.State) -> None:
        """Nothing changes unless the state is that loader's."""
        former._restore(saved)
        vars(self).update(vars(former), former=None, _workers=self._workers)
        self._restore(saved)
        message = (
            "The state was saved when the recipe was read as release 0.1 read it, and the run "
            "goes on so: weights are shares of rows, keys that it did not know have no effect, "
            "and it chooses the files and the tokenizer as it did."
        )
        warnings.warn(message, TokenloomWarning, stacklevel=3)

    def _restore(self, saved: state.State) -> None:
        plan, schedule, cuts = self.plan, self.schedule, self.cuts
        if self._follows_state and saved.fixed["plan"] != plan:
            plan = "whole" if plan == "blocks" else "blocks"
            with warnings.catch_warnings(action="ignore", category=TokenloomWarning):
                streams, cuts = self._open_streams(is_whole=plan == "whole")
            schedule = schedule.over(streams)
        fixed = self._fixed_under(plan, schedule)
        position, self.schedule = state.restore(saved, schedule, fixed, self._settings)
        self.plan, self.cuts = plan, cuts
        self._move_to(position)
        if self._workers.place:
            self._workers.resume(saved.worker_epoch)

    def _fixed_under(self, plan: str, schedule: Schedule) -> dict[str, Any]:
        """What decides the sequence of rows."""
        if plan == "whole":
            return self._fixed | {"plan": plan}
        blocks = [stream.route.blocks.digest for stream in schedule.streams]
        return self._fixed | {"plan": plan, "blocks": blocks}

    def _phases(self, given: Sequence[Mapping[str, Any]] | None, step: int) -> tuple[Phase, ...]:
        """Empty if it is no mixture. `step` is the count of rows in an optimiser step."""
        if self.sources[0].weight is None:
            if given or self.weight_by != "rows":
                raise UsageError(
                    "phases and weight_by are for a mixture: a dict of store to weight."
                )
            return ()
        if self.prompts_only and self.weight_by == "labels":
            raise UsageError("Prompts have no labels to weigh by.")
        return as_phases(given, self.sources, step)

    def _move_to(self, position: Position) -> None:
        self._position = position
        self._workers.forget()

    def _every_batch(self, *, endless: bool) -> Iterator[Batch]:
        """From the loader's place, which stays as it is."""
        position = self._position
        while True:
            for plan in self.schedule.plans(position, 0):
                position = plan.after
                yield self._make(plan)
            if not endless:
                return

    def _serve(self, made: Iterator[tuple[Position, Batch]], ahead: int) -> Iterator[Batch]:
        """`made` gives each batch after the position that it leads to."""
        expected = self._position
        for after, batch in prefetched(made, ahead):
            if self._position is not expected:
                # Another iterator or a restored state has moved the loader: what was made is stale.
                yield from self
                return
            self._position = expected = after
            if batch.unknown_tokens:
                self._count_unknown(batch.unknown_tokens)
            yield batch

    def _count_unknown(self, tokens: Mapping[str, int]) -> None:
        if not self.unknown_tokens:
            message = (
                f"Fragments have tokens that the vocabulary lacks, such as {next(iter(tokens))}. "
                "loader.unknown_tokens counts them. Building with --fragments would add them."
            )
            warnings.warn(message, TokenloomWarning, stacklevel=3)
        self.unknown_tokens.update(tokens)

    def _make(self, plan: BatchPlan) -> Batch:
        batch = self._collate(plan)
        for step in self._steps:
            step.add_to(batch, plan)
            batch.required_inputs = [*batch.required_inputs, *step.required_inputs]
        if self._varlen:
            batch.update(batch.varlen)
        batch.describe = Describer(self.sources)
        batch.world_size, batch.accumulate = self.world_size, self.accumulate
        if self._pin and self._workers.place is None:
            return batch.pin_memory()
        return batch.map(self._to_tensor) if self._to_tensor else batch

    def _collator(self, transforms: list[Transform]) -> Callable[[BatchPlan], Batch]:
        for step in self._steps:
            transforms = transforms if step.transforms is None else list(step.transforms)
        function = Chain(transforms) if transforms else None
        if function and (self.prompts_only or self.stores[0].schema.labels_stand_apart):
            raise UsageError("A transform needs labels that run beside the ids.")
        if self.prompts_only:
            return PromptCollator(self.stores, self.batch_size if self.batching == "pad" else None)
        seed = self.sources[0].seed
        transforming = (
            Transforming(function, self._read, self.objective, self.rule, seed)
            if function
            else None
        )
        return Collator(self._read, self.objective, self.rule, self.batch_size, seed, transforming)
