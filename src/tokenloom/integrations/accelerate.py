"""A loader under Hugging Face's accelerate.

batches = AcceleratedLoader(accelerator, loader)
for batch in batches:
    with accelerator.accumulate(model):
        accelerator.backward(batch.loss(model))
"""

from __future__ import annotations

from collections.abc import Iterator
from typing import Any

from tokenloom.core.errors import UsageError, plural
from tokenloom.integrations.accumulation import check_accumulation
from tokenloom.loader.loader import Loader
from tokenloom.training.batch import Batch


class AcceleratedLoader:
    """Takes the place of `accelerator.prepare(loader)`, which would split the data a second time.

    Its batches are on the accelerator's device. `accelerator.backward` divides by the count of
    accumulated batches, so their losses are multiplied by it. `accelerator.save_state` and
    `load_state` hold the loader's place. It is for training: to evaluate, iterate a loader itself.

    Args:
        accelerator: An `accelerate.Accelerator`.
        loader: Its `accumulate` must be the accelerator's.

    Examples:
        >>> for batch in AcceleratedLoader(accelerator, loader):
        ...     with accelerator.accumulate(model):
        ...         accelerator.backward(batch.loss(model))
    """

    def __init__(self, accelerator: Any, loader: Loader) -> None:
        steps = accelerator.gradient_accumulation_steps
        check_accumulation(loader, "gradient_accumulation_steps", steps)
        parallel = accelerator.parallelism_config
        ranks = parallel.data_parallel_size if parallel else accelerator.num_processes
        if loader.world_size != ranks:
            raise UsageError(
                f"The loader has world_size={loader.world_size}, and the accelerator "
                f"{plural(ranks, 'data-parallel rank')}. Make the loader after the accelerator, "
                "or pass it the data-parallel rank and world_size."
            )
        self.accelerator, self.loader = accelerator, loader
        accelerator.register_for_checkpointing(loader)

    def __len__(self) -> int:
        return len(self.loader)

    def __iter__(self) -> Iterator[Batch]:
        # Its own count, which it restores, is wrong once `accumulate` has changed.
        self.accelerator.step = self.loader.state_dict()["batches"]
        for batch in self.loader:
            batch.loss_scale = self.loader.accumulate
            yield batch.to(self.accelerator.device)
