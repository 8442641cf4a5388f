"""`from_recipe`: build what is missing, and return the loader."""

from __future__ import annotations

import dataclasses
import os
import re
import uuid
import warnings
from pathlib import Path
from typing import Any, Literal, overload

import msgspec
import yaml

from tokenloom.building.build import build
from tokenloom.core.errors import TokenloomWarning, UsageError, quote
from tokenloom.core.options import check_names
from tokenloom.core.shuffling import key_of
from tokenloom.loader.loader import Loader
from tokenloom.recipes import mistral_finetune, native, nemo
from tokenloom.recipes.parsing import read_yaml
from tokenloom.recipes.recipe import Ingredient, Recipe, names_of
from tokenloom.store.locks import locked
from tokenloom.store.store import Store
from tokenloom.tokenizers.files import fetch

Split = Literal["train", "eval"]


_ONLY_FOR_TRAINING = "weight_by", "phases", "drop_last"


@overload
def from_recipe(
    path: str | os.PathLike[str],
    split: Split = ...,
    *,
    by_source: Literal[False] = ...,
    **options: Any,
) -> Loader: ...


@overload
def from_recipe(
    path: str | os.PathLike[str], split: Split, *, by_source: Literal[True], **options: Any
) -> dict[str, Loader]: ...


def from_recipe(
    path: str | os.PathLike[str],
    split: Split = "train",
    *,
    tokenizer: object = None,
    cache: str | os.PathLike[str] | None = None,
    by_source: bool = False,
    **loader_options: Any,
) -> Loader | dict[str, Loader]:
    """The loader that a YAML recipe describes. All ranks may call this at once.

    Stores are built into `cache`, by default `.tokenloom` beside the recipe, and brought up to
    date if a source has changed. `tokenizer` and `loader_options` override the recipe's. The
    "eval" loader makes one unshuffled pass over its sources. With `by_source`, there is one such
    loader for each source, in a dict by its name.
    """
    if by_source and split != "eval":
        raise UsageError('by_source is for split="eval". In training, the sources are one loader.')
    recipe = read_recipe(path, cache, tokenizer)
    if not by_source:
        return Loader(**loader_arguments(recipe, split, loader_options))
    joined: dict[str, list[Store]] = {}
    for name, store in _evaluation_stores(recipe):
        joined.setdefault(name, []).append(store)
    for name in [name for name, stores in joined.items() if not any(stores)]:
        message = f"No example of {name} is held out, so it has no evaluation loader."
        warnings.warn(message, TokenloomWarning, stacklevel=2)
        del joined[name]
    return {
        name: Loader(**_for_evaluation(recipe, stores, name) | loader_options)
        for name, stores in joined.items()
    }


def read_recipe(
    path: str | os.PathLike[str],
    cache: str | os.PathLike[str] | None = None,
    tokenizer: object = None,
) -> Recipe:
    file = Path(path).expanduser().absolute()
    try:
        content = read_yaml(file.read_bytes())
        content = {"input_cfg": content} if isinstance(content, list) else content
        if not isinstance(content, dict):
            raise UsageError("A recipe is a mapping, with keys such as tokenizer and sources.")
        content = nemo.as_native(content) if "input_cfg" in content else content
        if tokenizer is not None:
            key = "model_id_or_path" if mistral_finetune.matches(content) else "tokenizer"
            content[key] = str(tokenizer) if isinstance(tokenizer, Path) else tokenizer
        parse = mistral_finetune.parse if mistral_finetune.matches(content) else native.parse
        recipe = parse(content, file)
    except (
        OSError,
        TypeError,
        ValueError,
        RecursionError,
        yaml.YAMLError,
        msgspec.ValidationError,
    ) as error:
        raise UsageError(f"{path}: {error}") from None
    return dataclasses.replace(recipe, cache=Path(cache)) if cache else recipe


def loader_arguments(recipe: Recipe, split: Split, overrides: dict[str, Any]) -> dict[str, Any]:
    check_names([split], ("train", "eval"), "split")
    if split == "eval":
        names, stores = zip(*_evaluation_stores(recipe), strict=True)
        return _for_evaluation(recipe, list(stores), ", ".join(dict.fromkeys(names))) | overrides
    arguments = _for_training(recipe) | overrides
    if isinstance(phases := arguments.get("phases"), list):
        arguments["phases"] = [_in_steps(phase, recipe.steps) for phase in phases]
    return arguments


def _for_training(recipe: Recipe) -> dict[str, Any]:
    names = names_of(recipe.train)
    stores = [_store_of(ingredient, recipe.cache) for ingredient in recipe.train]
    if recipe.validation:
        stores = [store.split(recipe.validation)[0] for store in stores]
    usual = recipe.loader.get("shuffle", True)
    shuffles = [usual if each.shuffle is None else each.shuffle for each in recipe.train]
    if any(each.weight is not None for each in recipe.train):
        weights = [1 if each.weight is None else each.weight for each in recipe.train]
        seeds = [
            recipe.loader.get("seed", 0) if each.seed is None else each.seed
            for each in recipe.train
        ]
        own = {"shuffle": shuffles, "seed": seeds, "tags": [each.tags for each in recipe.train]}
        mixed = {"stores": dict(zip(stores, weights, strict=True)), "names": names}
        return recipe.loader | own | mixed
    if shuffles.count(shuffles[0]) < len(shuffles) or any(
        e.tags or e.seed is not None for e in recipe.train
    ):
        raise UsageError(
            "Sources without weights are joined, and shuffled and tagged as one. Give them weights."
        )
    return recipe.loader | {"stores": stores, "shuffle": shuffles[0], "names": [", ".join(names)]}


def _in_steps(phase: Any, steps: int | None) -> Any:
    """A phase that starts `at` a share of the run, with the step in its place."""
    if not isinstance(phase, dict) or "at" not in phase:
        return phase
    if not isinstance(at := phase["at"], int | float) or not 0 <= at < 1:
        raise UsageError(f"at is a share of the run, from 0 to below 1, not {quote(at)}.")
    if not steps:
        raise UsageError(f"A phase at {at} needs the length of the run. Add steps: to the recipe.")
    if "from_step" in phase:
        raise UsageError("A phase has one start: at, from_step or from_row.")
    return {key: phase[key] for key in phase if key != "at"} | {"from_step": round(at * steps)}


def _evaluation_stores(recipe: Recipe) -> list[tuple[str, Store]]:
    """Each with its source's name."""
    stores = [_store_of(each, recipe.cache) for each in recipe.eval]
    names = names_of(recipe.eval)
    if share := recipe.validation:
        stores += [_store_of(each, recipe.cache).split(share)[1] for each in recipe.train]
        names += names_of(recipe.train)
    if not stores:
        raise UsageError("The recipe has no evaluation data. Add eval: or validation: to it.")
    return list(zip(names, stores, strict=True))


def _for_evaluation(recipe: Recipe, stores: list[Store], name: str) -> dict[str, Any]:
    shared = {key: value for key, value in recipe.loader.items() if key not in _ONLY_FOR_TRAINING}
    return shared | {"stores": stores, "names": [name], "shuffle": False, "accumulate": 1}


def _store_of(ingredient: Ingredient, cache: Path) -> Store:
    if ingredient.store:
        return Store(ingredient.store)
    key = key_of(
        ingredient.paths, _identity(ingredient.tokenizer), sorted(ingredient.options.items())
    )
    stem = re.sub(r"[^\w-]+", "_", Path(ingredient.paths[0]).stem)[:40]
    out = cache / f"{stem}-{key:016x}.store"
    stamp = out.with_suffix(".checked")
    cache.mkdir(parents=True, exist_ok=True)
    before = _read(stamp)
    with locked(out.with_suffix(".lock")):
        # A new stamp means that another rank has done the work while this one waited.
        if _read(stamp) != before:
            return Store(out)
        store = build(
            ingredient.paths, tokenizer=ingredient.tokenizer, out=out, **ingredient.options
        )
        stamp.write_text(uuid.uuid4().hex)
        return store


def _identity(tokenizer: Any) -> str:
    """The same in every process, which an object's `repr` is not."""
    return tokenizer if isinstance(tokenizer, str) else fetch(tokenizer).digest()


def _read(stamp: Path) -> str:
    return stamp.read_text() if stamp.exists() else ""
