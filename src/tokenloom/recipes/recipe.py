"""A recipe, whichever form it was written in."""

from __future__ import annotations

import difflib
import os
import warnings
from collections import Counter
from collections.abc import Collection, Iterable, Sequence
from dataclasses import dataclass, field
from itertools import chain, count
from pathlib import Path
from typing import Any

from tokenloom.core import registry
from tokenloom.core.errors import TokenloomWarning, UsageError, quote
from tokenloom.reading.hub import names_dataset
from tokenloom.reading.paths import find_files
from tokenloom.reading.remote import is_url

OUR_KEYS = "tokenizer", "build", "loader", "eval", "validation", "steps", "cache"
"""Those of our own recipes, but for `sources`. People put them in other trainers' files too."""


@dataclass(frozen=True)
class Ingredient:
    """One source: files and the options to build them with, or else a store."""

    paths: tuple[str, ...] = ()
    tokenizer: Any = None
    options: dict[str, Any] = field(default_factory=dict)
    store: str | None = None
    weight: float | None = None
    shuffle: bool | None = None
    seed: int | None = None
    tags: dict[str, Any] = field(default_factory=dict)
    name: str | None = None
    continues: bool = False
    """Whether it is joined to the one before, as one source with that one's name and weight."""
    shortest: int | None = None
    longest: int | None = None
    """An example with fewer tokens than `shortest`, or more than this, is left out."""
    loader: dict[str, Any] = field(default_factory=dict)
    """For evaluation: the arguments that it has in place of the recipe's."""

    @property
    def stem(self) -> str:
        """The name of its first file or its store, without the extensions."""
        return Path(self.store or self.paths[0]).name.partition(".")[0] or "source"


def names_of(ingredients: Sequence[Ingredient]) -> list[str]:
    """Those that are given. The others' are their stems, numbered where those would repeat."""
    given = [each.name for each in ingredients if each.name]
    if repeated := [name for name, times in Counter(given).items() if times > 1]:
        raise UsageError(f"Two sources are named {quote(repeated[0])}. Give each its own name.")
    names = []
    for each in ingredients:
        spellings = chain([each.stem], (f"{each.stem}-{number}" for number in count(2)))
        names.append(each.name or next(n for n in spellings if n not in given and n not in names))
    return names


@dataclass(frozen=True)
class Recipe:
    """`validation` is the share of `train` that is held out. `steps` is the run's length."""

    train: list[Ingredient]
    eval: list[Ingredient]
    loader: dict[str, Any]
    cache: Path
    validation: float | None = None
    steps: int | None = None
    pads: bool = False
    """Whether each example has a row of its own, unless `seq_len` or a way to batch is given."""
    eval_fault: str | None = None
    """Why its evaluation data cannot be read. Training needs none of that."""
    former: Recipe | None = None
    """The same file as an earlier release read it, if that was otherwise."""


def default_cache(recipe: Path) -> Path:
    return recipe.parent / ".tokenloom"


def locate(source: str, recipe: Path) -> str:
    """A relative source is looked for beside the recipe, and then in the working folder."""
    if is_url(source) or names_dataset(source):
        return source
    source = os.path.expanduser(source)
    beside, here = (os.path.normpath(base / source) for base in (recipe.parent, Path.cwd()))
    return next(filter(names_files, (beside, here)), beside)


def names_files(path: str) -> bool:
    try:
        find_files(path)
    except UsageError:
        return False
    return True


def local_or_name(name: str, recipe: Path) -> str:
    """A path, made absolute, if something is there. Otherwise a name, such as the hub's."""
    prefix, colon, rest = name.partition(":")
    if colon and any(
        prefix == kind.prefix for spec in registry.specs().values() for kind in spec.tokenizers
    ):
        return f"{prefix}:{local_or_name(rest, recipe)}"
    for base in (recipe.parent, Path.cwd()):
        if os.path.exists(path := os.path.normpath(base / os.path.expanduser(name))):
            return path
    return name


def split_weight(entry: str) -> tuple[str, float | None]:
    """`path[:weight]`. A path that exists keeps its colon."""
    name, colon, weight = entry.rpartition(":")
    try:
        return (name, float(weight)) if colon and not os.path.exists(entry) else (entry, None)
    except ValueError:
        return entry, None


def warn_of_near_misses(given: Iterable[object], known: Collection[str]) -> None:
    """In another trainer's file an unknown key may be that trainer's own, so it is no error."""
    given = list(given)
    for key in given:
        missing = [name for name in known if name not in given]
        if key not in known and (near := difflib.get_close_matches(str(key), missing, 1, 0.85)):
            message = f"The recipe's key {quote(key)} is not read. Did you mean {near[0]!r}?"
            warnings.warn(message, TokenloomWarning, stacklevel=2)
