"""`from_recipe`: build what is missing, and return the loader."""

from __future__ import annotations

import dataclasses
import math
import os
import re
import uuid
import warnings
from collections import ChainMap
from functools import partial
from pathlib import Path
from typing import Any, Literal, NamedTuple, overload

import msgspec
import yaml

from tokenloom.building.build import build
from tokenloom.core.errors import TokenloomWarning, UsageError, plural, quote
from tokenloom.core.options import check_names
from tokenloom.core.shuffling import key_of
from tokenloom.loader.loader import Loader
from tokenloom.reading.containers import container_of
from tokenloom.reading.recipe_files import holds_recipe
from tokenloom.recipes import mistral_finetune, native, nemo
from tokenloom.recipes.parsing import read_yaml
from tokenloom.recipes.recipe import Ingredient, Recipe, names_of
from tokenloom.store.locks import locked
from tokenloom.store.store import Store
from tokenloom.tokenizers.fetching import fetch

Split = Literal["train", "eval"]


_ONLY_FOR_TRAINING = "weight_by", "phases", "drop_last"


class _Source(NamedTuple):
    """One source of a loader: an ingredient's store, and those of any that continue it."""

    name: str
    first: Ingredient
    stores: list[Store]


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
    """Build what a YAML recipe describes, and load it. All ranks may call this at once.

    Args:
        path: A recipe: tokenloom's own, mistral-finetune's or NeMo's.
        split: "train", or "eval" for one unshuffled pass over the evaluation sources.
        tokenizer: In place of the recipe's.
        cache: Where stores are built, by default `.tokenloom` beside the recipe.
        by_source: With "eval", give a loader for each source.
        **loader_options: Arguments of `Loader`, which override the recipe's.

    Returns:
        A loader, or with `by_source`, a dict of them by name.

    Examples:
        >>> train = tokenloom.from_recipe("recipe.yaml", tensors="torch")
    """
    if by_source and split != "eval":
        raise UsageError('by_source is for split="eval". In training, the sources are one loader.')
    recipe = read_recipe(path, cache, tokenizer)
    if not by_source:
        loader = _loader_of(recipe, split, loader_options)
        if split == "train" and recipe.former:
            former = dataclasses.replace(recipe.former, cache=recipe.cache)
            loader.former = partial(_loader_of, former, split, loader_options)
        return loader
    joined: dict[str, list[_Source]] = {}
    for source in _evaluation_sources(recipe):
        joined.setdefault(source.name, []).append(source)
    for name in [name for name, own in joined.items() if not any(any(e.stores) for e in own)]:
        message = f"No example of {name} is held out, so it has no evaluation loader."
        warnings.warn(message, TokenloomWarning, stacklevel=2)
        del joined[name]
    return {
        name: Loader(**_for_evaluation(recipe, own, loader_options)) for name, own in joined.items()
    }


def read_recipe(
    path: str | os.PathLike[str],
    cache: str | os.PathLike[str] | None = None,
    tokenizer: object = None,
) -> Recipe:
    file = Path(path).expanduser().absolute()
    if not file.exists():
        raise UsageError(f"No such recipe: {path}.")
    try:
        content = read_yaml(file.read_bytes())
        content = {"input_cfg": content} if isinstance(content, list) else content
        if not isinstance(content, dict):
            raise UsageError("A recipe is a mapping, with keys such as tokenizer and sources.")
        tokenizer = str(tokenizer) if isinstance(tokenizer, Path) else tokenizer
        recipe = _parse(content, file, tokenizer)
    except (
        OSError,
        TypeError,
        ValueError,
        RecursionError,
        yaml.YAMLError,
        msgspec.ValidationError,
    ) as error:
        if container_of(str(file)) and not holds_recipe(str(file)):
            raise UsageError(
                f"{path} is data, not a recipe. Build it, and pass the store."
            ) from None
        raise UsageError(f"{path}: {error}") from None
    return dataclasses.replace(recipe, cache=Path(cache).expanduser()) if cache else recipe


def _parse(content: dict[str, Any], file: Path, tokenizer: object) -> Recipe:
    if nemo.matches(content):
        recipe: Recipe = nemo.parse(content, file, tokenizer)
        return recipe
    if mistral_finetune.matches(content):
        return mistral_finetune.parse(content, file, tokenizer)
    return native.parse(content if tokenizer is None else content | {"tokenizer": tokenizer}, file)


def _loader_of(recipe: Recipe, split: Split, overrides: dict[str, Any]) -> Loader:
    return Loader(**loader_arguments(recipe, split, overrides))


def loader_arguments(recipe: Recipe, split: Split, overrides: dict[str, Any]) -> dict[str, Any]:
    check_names([split], ("train", "eval"), "split")
    if split == "eval":
        return _for_evaluation(recipe, _evaluation_sources(recipe), overrides)
    arguments = _with_batching(recipe, _for_training(recipe) | overrides)
    if isinstance(phases := arguments.get("phases"), list):
        arguments["phases"] = [_in_steps(phase, recipe.steps) for phase in phases]
    return arguments


def _with_batching(recipe: Recipe, arguments: dict[str, Any]) -> dict[str, Any]:
    is_chosen = any(map(arguments.get, ("seq_len", "batching", "max_tokens")))
    return arguments | {"batching": "pad"} if recipe.pads and not is_chosen else arguments


def _for_training(recipe: Recipe) -> dict[str, Any]:
    sources = _sources_of(recipe.train, recipe.cache, recipe.validation, side=0)
    names, firsts = [each.name for each in sources], [each.first for each in sources]
    stores = [each.stores[0] if len(each.stores) == 1 else tuple(each.stores) for each in sources]
    usual = recipe.loader.get("shuffle", True)
    shuffles = [usual if each.shuffle is None else each.shuffle for each in firsts]
    if any(each.weight is not None for each in firsts):
        weights = [1 if each.weight is None else each.weight for each in firsts]
        seeds = [
            recipe.loader.get("seed", 0) if each.seed is None else each.seed for each in firsts
        ]
        own = {"shuffle": shuffles, "seed": seeds, "tags": [each.tags for each in firsts]}
        mixed = {"stores": dict(zip(stores, weights, strict=True)), "names": names}
        return recipe.loader | own | mixed
    if shuffles.count(shuffles[0]) < len(shuffles) or any(
        e.tags or e.seed is not None for e in firsts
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


def _evaluation_sources(recipe: Recipe) -> list[_Source]:
    if recipe.eval_fault:
        raise UsageError(recipe.eval_fault)
    sources = _sources_of(recipe.eval, recipe.cache)
    if recipe.validation:
        sources += _sources_of(recipe.train, recipe.cache, recipe.validation, side=1)
    if not sources:
        raise UsageError("The recipe has no evaluation data. Add eval: or validation: to it.")
    return sources


def _for_evaluation(
    recipe: Recipe, sources: list[_Source], overrides: dict[str, Any]
) -> dict[str, Any]:
    """One pass over all the sources, with the arguments of the first that gives each."""
    stated = ChainMap(*(each.first.loader or recipe.loader for each in sources))
    shared = {key: value for key, value in stated.items() if key not in _ONLY_FOR_TRAINING}
    stores = [store for each in sources for store in each.stores]
    name = ", ".join(dict.fromkeys(each.name for each in sources))
    own = {"stores": stores, "names": [name], "shuffle": False, "accumulate": 1}
    return _with_batching(recipe, shared | own | overrides)


def _sources_of(
    ingredients: list[Ingredient], cache: Path, held_out: float | None = None, side: int = 0
) -> list[_Source]:
    """With a share `held_out`, each store is that `side` of its split."""
    names = iter(names_of([each for each in ingredients if not each.continues]))
    sources: list[_Source] = []
    for each in ingredients:
        if not each.continues:
            sources.append(_Source(next(names), each, []))
        store = _within_lengths(_store_of(each, cache), each)
        sources[-1].stores.append(store.split(held_out)[side] if held_out else store)
    return sources


def _within_lengths(store: Store, ingredient: Ingredient) -> Store:
    shortest, longest = ingredient.shortest, ingredient.longest
    if not (shortest or longest):
        return store
    fits = (store.lengths >= (shortest or 0)) & (store.lengths <= (longest or math.inf))
    if fits.all():
        return store
    bounds = (
        f"at least {shortest:,}" if shortest else "",
        f"at most {longest:,}" if longest else "",
    )
    limits, first = f"{' and '.join(filter(None, bounds))} tokens", store[fits.argmin()]
    message = (
        f"The recipe asks for {limits}, which leaves out {len(store) - fits.sum():,} of "
        f"{plural(len(store), 'example')}. The first is {first['file']}:{first['line']}."
    )
    warnings.warn(message, TokenloomWarning, stacklevel=2)
    return store._view_of(fits, f"{store._view} ({limits})")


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
