"""Checking the loader's arguments, and choosing those that were left out."""

from __future__ import annotations

import math
import operator
from collections.abc import Sequence
from typing import Any, get_args

from tokenloom.core.errors import UsageError, quote
from tokenloom.core.options import check_names
from tokenloom.loader.plans import Batching, RowRule
from tokenloom.store.store import Store
from tokenloom.training.objectives import default_for
from tokenloom.training.objectives.base import Objective

LARGEST = 2**31 - 1


def whole_number(name: str, value: Any, least: int, most: float = math.inf) -> int:
    if not hasattr(value, "__index__"):
        raise UsageError(f"{name} must be a whole number, not {quote(value)}.")
    if value < least:
        raise UsageError(f"{name} must be {least} or more, not {value}.")
    if value > most:
        raise UsageError(f"{name}={value} is more than could ever be held.")
    return operator.index(value)


def optional(name: str, value: Any, least: int, most: float = math.inf) -> int | None:
    return None if value is None else whole_number(name, value, least, most)


def objective_for(stores: Sequence[Store], given: object) -> Objective:
    objective = default_for(stores[0]).as_default(stores) if given is None else given
    if not isinstance(objective, Objective):
        raise UsageError(
            f"objective takes an instance of a class in tokenloom.objectives, not {quote(given)}."
        )
    return objective.for_stores(stores)


def choose_batching(
    stores: Sequence[Store], objective: Objective, given: Batching | None, *, prompts_only: bool
) -> Batching:
    usual = {store.manifest.batching for store in stores}
    if prompts_only and (
        given in ("pack", "tree") or any(store.manifest.fit == "split" for store in stores)
    ):
        raise UsageError("Prompts cannot be packed, and plain text has none.")
    if given:
        check_names([given], get_args(Batching), "batching")
        return given
    if usual <= {"pack", "tree"} and objective.packs and not prompts_only:
        return "tree" if "tree" in usual else "pack"
    return "pad"


def check_rule(
    rule: RowRule, stores: Sequence[Store], objective: Objective, batch_size: int
) -> None:
    is_bucketed = rule.batching == "bucket"
    if not is_bucketed and (rule.max_tokens or rule.max_examples):
        raise UsageError('max_tokens and max_examples go with batching="bucket".')
    if is_bucketed and not rule.max_tokens:
        raise UsageError(
            'batching="bucket" needs max_tokens, the size of a batch with its padding.'
        )
    if is_bucketed and batch_size != 1:
        raise UsageError(
            'Under "bucket" max_tokens sets the size. For a cap on rows, pass max_examples.'
        )
    if rule.shares_rows and not objective.packs:
        raise UsageError("An encoder would attend across packed examples. Pad or bucket them.")
    if rule.shares_rows and not rule.seq_len:
        raise UsageError('Packing needs seq_len, the length of a row. Pass it, or batching="pad".')
    for store in stores if rule.batching == "tree" else ():
        if field := store.schema.tells_equal_ids_apart:
            raise UsageError(
                f"In {store.name}, equal ids may have different {field.name}, so a tree "
                'cannot share them. Pass batching="pack".'
            )
