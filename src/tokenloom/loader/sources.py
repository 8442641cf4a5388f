"""The loader's first argument, as a list of sources."""

from __future__ import annotations

import math
import os
import warnings
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from numbers import Real
from typing import Any, TypeAlias

from tokenloom.core.errors import TokenloomWarning, UsageError, quote
from tokenloom.loader.compatibility import check_compatible, mixed_templates
from tokenloom.store.store import Store

StoreLike: TypeAlias = "Store | str | os.PathLike[str]"
Stores: TypeAlias = "StoreLike | Sequence[StoreLike] | Mapping[Any, float]"
Shuffle: TypeAlias = bool | Sequence[bool] | Mapping[Any, bool]


@dataclass(frozen=True)
class LoaderSource:
    """Stores that are joined. `key` is how they were given. `weight` is None outside a mixture."""

    key: Any
    stores: tuple[Store, ...]
    weight: float | None
    shuffle: bool
    seed: int
    tags: Mapping[str, Any]
    given_name: str | None

    @property
    def name(self) -> str:
        return self.given_name or ", ".join(store.name for store in self.stores)


@dataclass(frozen=True)
class Describer:
    """All that is known of an example but its tokens."""

    sources: Sequence[LoaderSource]

    @property
    def stores(self) -> list[Store]:
        return [store for source in self.sources for store in source.stores]

    def __call__(self, number: int, example: int) -> dict[str, Any]:
        source, store = [(each, store) for each in self.sources for store in each.stores][number]
        bulky = [
            each.name for each in store.schema if each.level == "token" or each.role == "internal"
        ]
        found = {
            k: v for k, v in store[example].items() if k not in ("input_ids", "labels", *bulky)
        }
        found["tags"] = source.tags
        return found | {"source": source.given_name} if source.given_name else found


def as_sources(
    stores: Stores, shuffle: Shuffle, seed: Any, tags: Any, names: Any, *, verify: bool
) -> list[LoaderSource]:
    weighted = list(stores.items()) if isinstance(stores, Mapping) else [(stores, None)]
    if isinstance(stores, Mapping):
        check_weights(list(stores.values()))
    keys = [part for part, _ in weighted]
    if isinstance(tags, Mapping) and not (
        isinstance(stores, Mapping) and all(key in stores for key in tags)
    ):
        tags = [tags] * len(keys)
    settings = (
        _each("shuffle", shuffle, keys, True),
        _each("seed", seed, keys, 0),
        _each("tags", tags, keys, None),
        _each("names", names, keys, None),
    )
    if not all(hasattr(own, "__index__") for own in settings[1]):
        raise UsageError(f"seed must be a whole number, not {quote(seed)}.")
    given = [name for name in settings[3] if name is not None]
    if not all(isinstance(name, str) for name in given) or len(set(given)) < len(given):
        raise UsageError(f"names takes a different string for each source, not {quote(names)}.")
    sources = [
        LoaderSource(
            key, open_stores(key, verify), weight, bool(flag), int(own), own_tags or {}, name
        )
        for (key, weight), flag, own, own_tags, name in zip(weighted, *settings, strict=True)
    ]
    every = [store for source in sources for store in source.stores]
    check_compatible(every)
    if mixed := mixed_templates(every):
        warnings.warn(mixed, TokenloomWarning, stacklevel=3)
    return sources


def _each(name: str, given: Any, sources: list[Any], default: Any) -> list[Any]:
    """A setting for each source, from one for all, a list, or a dict by source."""
    if isinstance(given, Mapping):
        if stray := [key for key in given if key not in sources]:
            raise UsageError(f"{name} names {quote(stray[0])}, which is not a source.")
        return [next((given[key] for key in given if key == source), default) for source in sources]
    listed = list(given) if isinstance(given, list | tuple) else [given] * len(sources)
    if len(listed) != len(sources):
        raise UsageError(f"{name} has {len(listed)} entries for {len(sources)} sources.")
    return listed


def open_stores(part: object, verify: bool = False) -> tuple[Store, ...]:
    if isinstance(part, Store | str | os.PathLike):
        store = part if isinstance(part, Store) else Store(part)
        return (store.verifying() if verify else store,)
    if isinstance(part, Sequence) and part:
        return tuple(store for each in part for store in open_stores(each, verify))
    raise UsageError(
        f"A loader takes a store, a path, a list of them, or a dict of weights, not {quote(part)}."
    )


def check_weights(weights: Sequence[Any]) -> None:
    for weight in weights:
        if (
            not isinstance(weight, Real)
            or isinstance(weight, bool)
            or not 0 <= float(weight) < math.inf
        ):
            raise UsageError(f"A weight is a number, 0 or more, not {quote(weight)}.")
    if not any(weights):
        raise UsageError("A mixture needs a source with a weight above 0.")
