"""The context columns of a batch, and which conditions are hidden."""

from __future__ import annotations

from collections.abc import Mapping, Sequence
from numbers import Real

import numpy as np

from tokenloom.core.arrays import Array
from tokenloom.core.errors import UsageError, quote
from tokenloom.core.options import check_names
from tokenloom.core.shuffling import key_of, scramble
from tokenloom.store.store import Store

FRAGMENT = "fragment"


def choose_keys(stores: Sequence[Store], keys: Sequence[str] | None) -> list[str]:
    """By default every column that any store has. In a store that lacks one, it is missing."""
    known = list(dict.fromkeys(name for store in stores for name in store.context))
    if keys is None:
        chosen = known
    elif (chosen := [keys] if isinstance(keys, str) else list(keys)) and not known:
        raise UsageError(f"{stores[0].name} has no context. Build it with --context {chosen[0]}.")
    check_names(chosen, known, "context key")
    for name in chosen:
        if not _agree([store.context[name] for store in stores if name in store.context]):
            raise UsageError(
                f"The stores give the codes of {quote(name)} different meanings. "
                f"Build the later ones with --tokenizer smiles:{stores[0].path}."
            )
    return chosen


def _agree(tables: list[list[str] | None]) -> bool:
    """Whether all hold numbers, or each list of names starts the longest."""
    names = [table for table in tables if table is not None]
    longest = max(names, key=len, default=[])
    return len(names) in (0, len(tables)) and all(own == longest[: len(own)] for own in names)


def choose_rates(dropout: float | Mapping[str, float], keys: list[str]) -> dict[str, float]:
    """How often each column, and the fragment, is hidden."""
    names = [*keys, FRAGMENT]
    rates = dict(dropout) if isinstance(dropout, Mapping) else dict.fromkeys(names, dropout)
    check_names(rates, names, "condition")
    for rate in rates.values():
        if not isinstance(rate, Real) or not 0 <= float(rate) <= 1:
            raise UsageError(f"context_dropout lies between 0 and 1, not {quote(rate)}.")
    return {name: float(rate) for name, rate in rates.items() if rate}


def hidden(name: str, rate: float, places: Array, seed: int) -> Array:
    """`places` has a row for each example: its epoch, its store's number and its own."""
    bits = np.full(len(places), key_of("dropout", seed, name), np.uint64)
    for part in places.T:
        bits = scramble(part, bits)
    return (bits >> np.uint64(11)) < rate * 2**53
