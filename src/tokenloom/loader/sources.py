"""The loader's first argument, as a list of sources."""

from __future__ import annotations

import math
import os
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from numbers import Real
from typing import Any, TypeAlias

from tokenloom.errors import UsageError, quote
from tokenloom.store.store import Store

StoreLike: TypeAlias = "Store | str | os.PathLike[str]"
Stores: TypeAlias = "StoreLike | Sequence[StoreLike] | Mapping[Any, float]"
Shuffle: TypeAlias = bool | Sequence[bool] | Mapping[Any, bool]


@dataclass(frozen=True)
class Source:
    """Stores that are joined. `weight` is None outside a mixture."""

    stores: tuple[Store, ...]
    weight: float | None
    shuffle: bool

    @property
    def name(self) -> str:
        return ", ".join(store.name for store in self.stores)


def as_sources(stores: Stores, shuffle: Shuffle) -> list[Source]:
    weighted = list(stores.items()) if isinstance(stores, Mapping) else [(stores, None)]
    if isinstance(stores, Mapping):
        _check_weights(list(stores.values()))
    if isinstance(shuffle, Mapping):
        if stray := [key for key in shuffle if not any(key == part for part, _ in weighted)]:
            raise UsageError(
                f"shuffle names {quote(stray[0])}, which is not a source of the mixture."
            )
        flags = [
            next((flag for key, flag in shuffle.items() if key == part), True)
            for part, _ in weighted
        ]
    else:
        flags = list(shuffle) if isinstance(shuffle, Sequence) else [shuffle] * len(weighted)
    if len(flags) != len(weighted):
        raise UsageError(f"shuffle has {len(flags)} entries for {len(weighted)} sources.")
    sources = [
        Source(_open(part), weight, bool(flag))
        for (part, weight), flag in zip(weighted, flags, strict=True)
    ]
    _check_vocabularies([store for source in sources for store in source.stores])
    return sources


def _open(part: object) -> tuple[Store, ...]:
    if isinstance(part, Store):
        return (part,)
    if isinstance(part, str | os.PathLike):
        return (Store(part),)
    if isinstance(part, Sequence) and part:
        return tuple(store for each in part for store in _open(each))
    raise UsageError(
        f"A loader takes a store, a path, a list of them, or a dict of weights, not {quote(part)}."
    )


def _check_weights(weights: list[Any]) -> None:
    for weight in weights:
        if (
            not isinstance(weight, Real)
            or isinstance(weight, bool)
            or not 0 <= float(weight) < math.inf
        ):
            raise UsageError(f"A weight is a number, 0 or more, not {quote(weight)}.")
    if not any(weights):
        raise UsageError("A mixture needs a source with a weight above 0.")


def _check_vocabularies(stores: list[Store]) -> None:
    first = stores[0].manifest.tokenizer
    for store in stores:
        kinds = ((each.manifest.objective, each.label_names) for each in (stores[0], store))
        if next(kinds) != next(kinds):
            raise UsageError(
                f"The labels of {stores[0].name} and {store.name} mean different things. For two "
                "tagging stores, build the second with --labels and the path of the first."
            )
        if (other := store.manifest.tokenizer).digest != first.digest:
            raise UsageError(
                f"The stores have different vocabularies, so an id would mean two things: "
                f"{stores[0].name} was built with {first.name} ({first.size:,} tokens), and "
                f"{store.name} with {other.name} ({other.size:,}). Build both with one tokenizer."
            )
