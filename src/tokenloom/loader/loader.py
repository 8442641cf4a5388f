"""The loader: stores in, one rank's batches out."""

from __future__ import annotations

import inspect
import math
import operator
import os
import warnings
from collections import Counter
from collections.abc import Callable, Iterator, Mapping, Sequence
from typing import Any, Literal, get_args

from tokenloom.core import registry
from tokenloom.core.errors import DataError, TokenloomWarning, UsageError, quote
from tokenloom.core.extras import require
from tokenloom.core.options import check_names
from tokenloom.loader import state
from tokenloom.loader.collate import Collator
from tokenloom.loader.mixing import whole_weights
from tokenloom.loader.overflow import Cuts, Overflow, fit_stores, refuse_too_much, warn_of
from tokenloom.loader.pieces import PieceReader
from tokenloom.loader.plans import Batching, RowRule
from tokenloom.loader.prefetch import prefetched
from tokenloom.loader.prompts import PromptCollator
from tokenloom.loader.ranks import find_rank
from tokenloom.loader.schedule import BatchPlan, Position, Schedule
from tokenloom.loader.sources import Describer, Shuffle, Stores, as_sources
from tokenloom.loader.steps import BatchSetup, steps_for
from tokenloom.loader.streams import SourceStream
from tokenloom.loader.torch_workers import TorchWorkers, own_share, refuse_plain_trainer
from tokenloom.loader.transforms import Chain, Transform, Transforming, as_steps, name_of
from tokenloom.store.store import Store
from tokenloom.training.batch import Batch
from tokenloom.training.objectives import BY_NAME, default_for
from tokenloom.training.objectives.base import Objective
from tokenloom.training.varlen import has_flash_kernel

_LARGEST = 2**31 - 1


class Loader:
    """Serves one rank's batches from a global sequence of rows.

    The sequence is fixed by the stores' content, the options and the seed, and not by
    `batch_size`, `world_size` or `accumulate`. `docs/loader.md` describes every argument.

    `stores` is a store or a path, a list of them (joined), or a dict of either to its weight
    (mixed, and endless). Iterating runs to the end of the epoch; iterating again gives the next.
    """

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
        **task_options: Any,
    ) -> None:
        if task_options:
            others = registry.declared(registry.specs().values(), "loader_options")
            check_names(task_options, [*inspect.signature(Loader).parameters, *others], "argument")
        seq_len, max_tokens = (
            _optional("seq_len", seq_len, 2, _LARGEST),
            _optional("max_tokens", max_tokens, 2),
        )
        max_examples = _optional("max_examples", max_examples, 1)
        shuffle_window = _optional("shuffle_window", shuffle_window, 1)
        self.seq_len, self.prompts_only = seq_len, prompts_only
        self.batch_size = _whole("batch_size", batch_size, 1, _LARGEST)
        self.accumulate = _whole("accumulate", accumulate, 1, _LARGEST)
        self.rank, self.world_size = find_rank(
            rank, _optional("world_size", world_size, 1, _LARGEST)
        )
        check_names([overflow], get_args(Overflow), "overflow")
        check_names([tensors], ("numpy", "torch"), "tensors")

        self.sources = as_sources(stores, shuffle, seed, tags, verify=verify)
        self.stores = [store for source in self.sources for store in source.stores]
        if prompts_only and self.stores[0].schema.with_role("side"):
            raise UsageError("Each side would give its prompt again. Build with --reply chosen.")
        self.objective = _objective_for(self.stores, objective)
        self.rule = self._choose_rule(batching, max_tokens, max_examples)
        self.batching = self.rule.batching
        if varlen and self.batching != "pack":
            raise UsageError("varlen is for packed batches. The others need no such boundaries.")
        self._varlen = self.batching == "pack" and (
            has_flash_kernel() if varlen is None else varlen
        )
        self._read = PieceReader(self.stores)
        self.cuts: list[Cuts] = []
        streams = [self._stream(n, overflow, shuffle_window) for n in range(len(self.sources))]
        warn_of(sum(self.cuts, Cuts()), self.rule)
        weights = [source.weight for source in self.sources if source.weight is not None]
        self.schedule = Schedule(
            streams,
            whole_weights(weights) if weights else None,
            self.batch_size,
            self.world_size,
            self.accumulate,
        )
        self._fixed = {
            "stores": [[store.fingerprint for store in source.stores] for source in self.sources],
            "mixture": bool(weights),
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
        self._position = self.schedule.start()
        self._worker_epoch: int | None = None
        self._restored = False

        if objective is not None and type(objective) is not BY_NAME.get(
            self.stores[0].manifest.objective
        ):
            self._fixed["objective"] = repr(objective)
        task_options |= {"sample_rate": sample_rate, "audio_root": audio_root}
        task_options |= {"context_keys": context_keys, "context_dropout": context_dropout}
        transforms = as_steps(transform)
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
        self._prefetch, self._to_tensor, self._pin = _whole("prefetch", prefetch, 0), None, False
        if tensors == "torch":
            torch = require("torch", "torch", 'tensors="torch"')
            self._to_tensor = torch.from_numpy
            self._pin = pin_memory is not False and torch.cuda.is_available()
        self._workers = TorchWorkers(Loader)

    def __len__(self) -> int:
        """The batches in an epoch."""
        return self.schedule.batches_left(self.schedule.start())

    def __bool__(self) -> bool:
        return True

    def __iter__(self) -> Iterator[Batch]:
        refuse_plain_trainer()
        if (place := self._workers.place) is None:
            self._workers.forget()
            return self._serve(self.schedule.plans(self._position, self.rank), self._prefetch)
        if not self._restored or self._worker_epoch is None:
            if self._workers.next_epoch and self.endless:
                message = "A mixture in a DataLoader with workers does not go on where it stopped."
                warnings.warn(f"{message} Iterate it once.", TokenloomWarning, stacklevel=2)
            elif self._workers.next_epoch:
                self._position = self.schedule.start(self._workers.next_epoch)
            self._worker_epoch = self.epoch
        self._restored = False
        self._workers.started(self._worker_epoch)
        if self.epoch > self._worker_epoch:
            return iter(())
        return self._serve(own_share(self.schedule.plans(self._position, self.rank), *place), 0)

    @property
    def endless(self) -> bool:
        return self.schedule.weights is not None

    @property
    def epoch(self) -> int:
        """The epoch of the next batch, from 0. A mixture's is always 0."""
        return self.schedule.epoch(self._position)

    @property
    def batches_left(self) -> int:
        """In this epoch."""
        return self.schedule.batches_left(self._position)

    def seek(self, epoch: int = 0) -> None:
        """Go to the start of an epoch."""
        self._move_to(self.schedule.start(epoch))

    def state_dict(self) -> dict[str, Any]:
        """The place after the last batch that was consumed. It is the same on every rank."""
        if self._workers.have_run:
            raise UsageError(
                "A DataLoader's workers have the loader's place, and this process does not. "
                "Use torchdata's StatefulDataLoader and save its state, or use no workers."
            )
        saved = state.save(self._position, self.schedule, self._fixed, self._settings)
        return saved if self._worker_epoch is None else saved | {"worker_epoch": self._worker_epoch}

    def load_state_dict(self, state_dict: Mapping[str, Any]) -> None:
        """Resume. `batch_size`, `world_size`, `accumulate` and the weights may have changed."""
        self._move_to(state.restore(state_dict, self.schedule, self._fixed, self._settings))
        if self._workers.place:
            self._worker_epoch, self._restored = state_dict.get("worker_epoch"), True

    def _move_to(self, position: Position) -> None:
        self._position = position
        self._workers.forget()

    def _serve(self, plans: Iterator[BatchPlan], ahead: int) -> Iterator[Batch]:
        expected = self._position
        for after, batch in prefetched(((each.after, self._make(each)) for each in plans), ahead):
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

    def _choose_rule(
        self, batching: Batching | None, max_tokens: int | None, max_examples: int | None
    ) -> RowRule:
        usual = {store.manifest.batching for store in self.stores}
        if self.prompts_only and (
            batching in ("pack", "tree") or any(s.manifest.fit == "split" for s in self.stores)
        ):
            raise UsageError("Prompts cannot be packed, and plain text has none.")
        if not batching and max_tokens:
            batching = "bucket"
        elif not batching:
            shares = usual <= {"pack", "tree"} and self.objective.packs and not self.prompts_only
            batching = ("tree" if "tree" in usual else "pack") if shares else "pad"
        check_names([batching], get_args(Batching), "batching")
        if batching != "bucket" and (max_tokens or max_examples):
            raise UsageError('max_tokens and max_examples go with batching="bucket".')
        if batching == "bucket" and not max_tokens:
            raise UsageError(
                'batching="bucket" needs max_tokens, the size of a batch with its padding.'
            )
        if batching == "bucket" and self.batch_size != 1:
            raise UsageError(
                'Under "bucket" max_tokens sets the size. For a cap on rows, pass max_examples.'
            )
        if batching in ("pack", "tree") and not self.objective.packs:
            raise UsageError("An encoder would attend across packed examples. Pad or bucket them.")
        if batching in ("pack", "tree") and not self.seq_len:
            raise UsageError(
                'Packing needs seq_len, the length of a row. Pass it, or batching="pad".'
            )
        for store in self.stores if batching == "tree" else ():
            if field := store.schema.tells_equal_ids_apart:
                raise UsageError(
                    f"In {store.name}, equal ids may have different {field.name}, so a tree "
                    'cannot share them. Pass batching="pack".'
                )
        return RowRule(batching, self.seq_len, max_tokens, max_examples)

    def _stream(self, number: int, overflow: Overflow, window: int | None) -> SourceStream:
        source, rule = self.sources[number], self.rule
        trained = None if self.prompts_only else self.objective
        groups, cuts = fit_stores(source.stores, trained, rule)
        refuse_too_much(source.stores, trained, rule, cuts, overflow)
        if not len(groups):
            cause = f"None fits {rule.limiting}={rule.limit}." if cuts.left_out else "It is empty."
            raise DataError.at(
                source.name, "empty-source", f"the source has no example to serve\n{cause}"
            )
        if source.weight is not None and cuts.labels == cuts.labels_lost and trained:
            raise DataError.at(source.name, "empty-source", "a source of the mixture has no labels")
        self.cuts.append(cuts)
        if source.shuffle and not window:
            source.warn_if_past_the_cache()
        plan = rule.plan(groups.costs, shuffle=source.shuffle, window=window)
        first = sum(len(earlier.stores) for earlier in self.sources[:number])
        numbers, seed = (
            range(first, first + len(source.stores)),
            source.seed if source.shuffle else None,
        )
        return SourceStream(self._read, numbers, self.objective, groups, plan, seed)


def _objective_for(stores: Sequence[Store], given: object) -> Objective:
    objective = default_for(stores[0]).as_default(stores) if given is None else given
    if not isinstance(objective, Objective):
        raise UsageError(
            f"objective takes an instance of a class in tokenloom.objectives, not {quote(given)}."
        )
    return objective.for_stores(stores)


def _whole(name: str, value: Any, least: int, most: float = math.inf) -> int:
    if not hasattr(value, "__index__"):
        raise UsageError(f"{name} must be a whole number, not {quote(value)}.")
    if value < least:
        raise UsageError(f"{name} must be {least} or more, not {value}.")
    if value > most:
        raise UsageError(f"{name}={value} is more than could ever be held.")
    return operator.index(value)


def _optional(name: str, value: Any, least: int, most: float = math.inf) -> int | None:
    return None if value is None else _whole(name, value, least, most)
