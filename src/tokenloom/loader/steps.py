"""A batch step: what one task adds to the batches of a loader that has its stores."""

from __future__ import annotations

import dataclasses
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from typing import Any

from tokenloom.core import registry
from tokenloom.core.errors import UsageError
from tokenloom.core.options import checked
from tokenloom.loader.plans import RowRule
from tokenloom.loader.schedule import BatchPlan
from tokenloom.loader.transforms import Transform, name_of
from tokenloom.store.store import Store
from tokenloom.training.batch import Batch


@dataclass(frozen=True)
class BatchSetup:
    """What a step is told of its loader. `stores` are all of them, other tasks' too."""

    stores: Sequence[Store]
    rule: RowRule
    seed: int
    prompts_only: bool
    transforms: Sequence[Transform]
    options: Mapping[str, Any]
    """The task's `loader_options`."""


class BatchStep:
    """Made once for each loader. The constructor refuses what cannot work.

    Attributes:
        settings: What a resumed run must keep, as JSON values.
        required_inputs: The keys that it adds without which a model would train wrongly.
        transforms: If not None, what to run on each example in place of the user's.
    """

    settings: Mapping[str, Any] = {}
    required_inputs: Sequence[str] = ()
    transforms: Sequence[Transform] | None = None

    def __init__(self, setup: BatchSetup) -> None:
        self.setup = setup

    def add_to(self, batch: Batch, plan: BatchPlan) -> None:
        """Add the task's arrays to a batch of NumPy arrays."""


def steps_for(setup: BatchSetup) -> list[BatchStep]:
    """The steps of the tasks that the stores have. `setup.options` are all that were given."""
    tasks = list(dict.fromkeys(store.task for store in setup.stores))
    for transform in setup.transforms:
        if (task := getattr(transform, "only_for", None)) and (
            tasks != [task] or setup.prompts_only
        ):
            raise UsageError(f"{name_of(transform)} needs stores of {task} alone.")
    specs = list(map(registry.spec_of, tasks))
    options = checked(
        setup.options, registry.declared([*registry.built_in().values(), *specs], "loader_options")
    )
    setup = dataclasses.replace(
        setup, options=registry.own_options(options, tasks, "loader_options")
    )
    return [spec.batch_step(setup) for spec in specs if spec.batch_step]
