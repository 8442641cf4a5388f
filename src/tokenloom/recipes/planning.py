"""`plan`: what a run will see, before it starts."""

from __future__ import annotations

import dataclasses
import os
import warnings
from collections.abc import Mapping
from typing import Any

from tokenloom.core.errors import DataError, Finding, TokenloomWarning, UsageError
from tokenloom.loader.arguments import optional
from tokenloom.loader.compatibility import mixed_templates
from tokenloom.loader.forecast import forecast
from tokenloom.loader.loader import Loader
from tokenloom.loader.sources import Stores, open_stores
from tokenloom.reading.recipe_files import is_named_yaml
from tokenloom.recipes.loading import loader_arguments, read_recipe
from tokenloom.store.view_files import is_view
from tokenloom.training.objectives import default_for


def plan(
    sources: Stores | Loader,
    steps: int | None = None,
    *,
    tokenizer: object = None,
    cache: str | os.PathLike[str] | None = None,
    **loader_options: Any,
) -> dict[str, Any]:
    """Say what a run will see. Only trees and `MaskedLM` need any token to be read.

    Args:
        sources: A recipe's path, a loader, or whatever a loader takes as its stores.
        steps: Optimiser steps. By default a recipe's, or enough to see every source once.
            A phase's `at` is always a share of the recipe's.
        tokenizer: As for `from_recipe`.
        cache: As for `from_recipe`.
        **loader_options: The loader's arguments, such as `seq_len` and `world_size`.

    Returns:
        What `tokenloom plan --json` prints: the run's `rows`, `examples`, `tokens` and `labels`,
        the same for each of its `sources` and `phases`, and its `findings`.

    Examples:
        >>> for source in tokenloom.plan("recipe.yaml", world_size=8)["sources"]:
        ...     print(source["name"], source["share"], source["epochs"])
    """
    steps, refusals = optional("steps", steps, 1), list[Finding]()
    if isinstance(sources, Loader):
        if loader_options or tokenizer or cache:
            raise UsageError("A loader already has its arguments. Pass only steps beside it.")
        loader = sources
    else:
        arguments, stated = inspection_arguments(sources, loader_options, tokenizer, cache)
        (loader, refusals), steps = _loader_and_refusals(arguments), steps or stated
    with warnings.catch_warnings(action="ignore", category=TokenloomWarning):
        result = forecast(loader, steps)
    found = refusals + result["findings"]
    if mixed := mixed_templates(loader.stores):
        found.append(Finding("warning", "mixed-templates", None, None, mixed))
    return result | {"findings": list(map(dataclasses.asdict, found))}


def inspection_arguments(
    sources: Any, overrides: dict[str, Any], tokenizer: object = None, cache: Any = None
) -> tuple[dict[str, Any], int | None]:
    """The arguments of a loader that is only to be looked at, and a recipe's steps."""
    stated = None
    if isinstance(sources, str | os.PathLike) and is_recipe(os.path.expanduser(sources)):
        recipe = read_recipe(sources, cache, tokenizer)
        arguments, stated = loader_arguments(recipe, "train", overrides), recipe.steps
    elif tokenizer or cache:
        raise UsageError("A store has its tokenizer, and needs no cache. Those are for a recipe.")
    else:
        arguments = {"stores": sources} | overrides
    stores = arguments["stores"]
    first = open_stores(next(iter(stores), None) if isinstance(stores, Mapping) else stores)[0]
    usual = {"objective": default_for(first), "rank": 0, "world_size": 1}
    return usual | arguments | {"tensors": "numpy"}, stated


def is_recipe(path: str) -> bool:
    """One that is missing is still no store."""
    if not os.path.exists(path):
        return is_named_yaml(path)
    return os.path.isfile(path) and not is_view(path)


def _loader_and_refusals(arguments: dict[str, Any]) -> tuple[Loader, list[Finding]]:
    """Shows what would be cut, as well as that the loader would refuse to."""
    with warnings.catch_warnings(action="ignore", category=TokenloomWarning):
        try:
            return Loader(**arguments), []
        except DataError as error:
            after = "\nUntil then, the loader refuses these arguments."
            refusals = [
                dataclasses.replace(each, level="warning", message=each.message + after)
                for each in error.findings
            ]
            arguments["overflow"] = "fit"
            return Loader(**arguments), refusals
