"""tokenloom's own recipes. `docs/guides/recipes.md` lists the keys."""

from __future__ import annotations

import inspect
import os
from pathlib import Path
from typing import Annotated, Any

import msgspec

from tokenloom.core import registry
from tokenloom.core.errors import UsageError
from tokenloom.core.options import check_names
from tokenloom.loader.loader import Loader
from tokenloom.recipes.recipe import Ingredient, Recipe, default_cache, local_or_name, locate


def _build_keys() -> list[str]:
    return list(registry.declared(registry.specs().values()))


def _loader_keys() -> list[str]:
    own = inspect.signature(Loader).parameters.keys() - {
        "stores",
        "transform",
        "names",
        "task_options",
    }
    return sorted({*own, *registry.declared(registry.specs().values(), "loader_options")})


class _Source(msgspec.Struct):
    path: str | list[str] | None = None
    store: str | None = None
    tokenizer: Any = None
    weight: Annotated[float, msgspec.Meta(ge=0)] | None = None
    shuffle: bool | None = None
    shuffle_seed: int | None = None
    tags: dict[str, Any] = {}
    name: Annotated[str, msgspec.Meta(min_length=1)] | None = None


class _Recipe(msgspec.Struct):
    sources: Annotated[list[str | dict[str, Any]], msgspec.Meta(min_length=1)]
    tokenizer: Any = None
    eval: list[str | dict[str, Any]] = []
    validation: Annotated[float, msgspec.Meta(gt=0, lt=1)] | None = None
    build: dict[str, Any] = {}
    loader: dict[str, Any] = {}
    steps: Annotated[int, msgspec.Meta(gt=0)] | None = None
    cache: str | None = None


def parse(content: dict[str, Any], path: Path) -> Recipe:
    for key in content:
        if key in _loader_keys() or key in _build_keys():
            raise UsageError(
                f"{key!r} belongs under {'loader' if key in _loader_keys() else 'build'}:."
            )
    check_names(content, _Recipe.__struct_fields__, "key")
    stated = msgspec.convert(content, _Recipe, strict=False)
    check_names(stated.loader, _loader_keys(), "loader option")
    train, evaluation = (
        [_ingredient(each, stated, path) for each in part] for part in (stated.sources, stated.eval)
    )
    cache = path.parent / Path(stated.cache).expanduser() if stated.cache else default_cache(path)
    return Recipe(train, evaluation, stated.loader, cache, stated.validation, stated.steps)


def _ingredient(entry: str | dict[str, Any], recipe: _Recipe, path: Path) -> Ingredient:
    entry = {"path": entry} if isinstance(entry, str) else entry
    if entry.keys() & {"against", "where"} or entry.get("dedupe") == "near":
        raise UsageError(
            "A recipe does not filter, decontaminate or find near duplicates. `tokenloom select` "
            "does, and a source can then name its view as `store`."
        )
    check_names(entry, [*_Source.__struct_fields__, *_build_keys()], "key of a source")
    source = msgspec.convert(entry, _Source, strict=False)
    if bool(source.path) == bool(source.store):
        raise UsageError("Each source needs either a path, to build from, or a store.")
    mixing = source.weight, source.shuffle, source.shuffle_seed, source.tags, source.name
    if source.store:
        return Ingredient((), None, {}, local_or_name(source.store, path), *mixing)
    if (tokenizer := source.tokenizer or recipe.tokenizer) is None:
        raise UsageError(f"Building {source.path} needs a tokenizer. Name one, or pass tokenizer=.")
    options = recipe.build | {key: value for key, value in entry.items() if key in _build_keys()}
    for key in options.keys() & {"questions", "labels"}:
        options[key] = _local(options[key], path)
    for key in options.keys() & {"chat_template", "tools"}:
        options[key] = _local_file(options[key], path)
    paths = tuple(locate(name, path) for name in _listed(source.path))
    if options.get("target"):
        options["target"] = [locate(name, path) for name in _listed(options["target"])]
    if options.get("audio_tars"):
        # Some of the tars may be missing, so they lie wherever the manifests were found.
        base = path.parent if Path(paths[0]).is_relative_to(path.parent) else Path.cwd()
        options["audio_tars"] = [str(base / name) for name in _listed(options["audio_tars"])]
    registry.build_options(options)
    return Ingredient(paths, _local(tokenizer, path), options, None, *mixing)


def _listed(names: Any) -> list[str]:
    return list(map(str, names)) if isinstance(names, list) else [str(names)]


def _local_file(value: Any, recipe: Path) -> Any:
    """A folder called llama3 must not take the place of the template of that name."""
    is_file = isinstance(value, str) and os.path.isfile(found := local_or_name(value, recipe))
    return found if is_file else value


def _local(value: Any, recipe: Path) -> Any:
    if isinstance(value, dict):
        return {key: _local(item, recipe) for key, item in value.items()}
    return local_or_name(str(value), recipe) if isinstance(value, str | Path) else value
