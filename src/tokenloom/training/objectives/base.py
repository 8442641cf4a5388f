"""What the loader and `batch.loss` ask of an objective."""

from __future__ import annotations

from abc import ABC, abstractmethod
from collections.abc import Callable, Sequence
from typing import Any, ClassVar

import numpy as np

from tokenloom.core.arrays import Array, Ragged
from tokenloom.core.errors import UsageError
from tokenloom.core.examples import Segments
from tokenloom.core.overflow import Pieces, fit
from tokenloom.store.store import Store

NO_LIMIT = 2**32 - 1


class Objective(ABC):
    """Turns a batch into a loss. By default it trains the labels that the store has.

    Write a subclass as a frozen dataclass: a saved loader state knows it by its `repr`.
    """

    name: ClassVar[str]
    """What `batch.objective` gives."""
    packs: ClassVar[bool] = False
    """Whether examples may share a row, which needs a causal model."""
    keeps_groups_whole: ClassVar[bool] = False
    """Whether a record's examples must come in one batch, all or none of them."""
    counts_groups: ClassVar[bool] = False
    """Whether its loss is a mean over whole records, and not over labels."""

    def as_default(self, stores: Sequence[Store]) -> Objective:
        """Itself, where the user has named none. Raises `UsageError` if they have to."""
        return self

    def for_stores(self, stores: Sequence[Store]) -> Objective:
        """The objective to use on these stores, which may be a copy that knows their tokenizer.

        Raises `UsageError` if it does not suit them.
        """
        for store in stores:
            if store.manifest.objective != self.name:
                raise UsageError(
                    f"{type(self).__name__} cannot train {store.name}, whose labels are for "
                    f"{store.manifest.objective}."
                )
        return self

    def fit(self, store: Store, limit: int) -> Pieces:
        """What remains of a store's examples, where none may cost more than `limit` tokens."""
        return fit(store.manifest.fit, store.lengths, store.targets, limit, store.replies)

    def sizes(self, pieces: Pieces) -> Array:
        """The positions that each piece takes in a batch."""
        return pieces.lengths

    def group_costs(self, sizes: Ragged, batching: str) -> Array:
        """The positions that each whole group takes, from those of its examples."""
        if batching == "pack":
            return sizes.sums()
        # Each is counted with the most rows that any has, since all are padded to the longest.
        costs: Array = np.maximum.reduceat(sizes.values, sizes.starts) * sizes.lengths.max()
        return costs

    def count_targets(self, stored: Array, read: Callable[[], Segments]) -> Array:
        """Each piece's count of targets. `stored` counts the store's labels, and costs nothing."""
        return stored

    def relabel(self, segments: Segments, keys: Callable[[], Array]) -> Segments:
        """The pieces as the model gets them. `keys` gives a random key for each, for this epoch."""
        return segments

    def add_to(self, batch: Any, stores: Sequence[Store]) -> None:
        """Add what its loss needs to a batch of NumPy arrays."""
        return

    @abstractmethod
    def loss(self, batch: Any, model: Any, label_smoothing: float) -> Any:
        """What `batch.loss` calls.

        Args:
            batch: As the loader served it.
            model: As the user gave it, perhaps inside DDP or FSDP.
            label_smoothing: As for torch's cross entropy.

        Returns:
            The batch's share of its optimiser step's mean loss.
        """

    def logprobs(self, batch: Any, model: Any) -> Any:
        """The summed log-probability of each example's labels."""
        raise UsageError(f"{type(self).__name__} gives no log-probabilities.")

    def token_logprobs(self, batch: Any, model: Any) -> Any:
        """Each label's log-probability, laid out like the ids."""
        raise UsageError(f"{type(self).__name__} has no labels beside the ids.")
