"""`check`, of data or of every source of a recipe."""

from __future__ import annotations

import dataclasses
import os
import warnings
from collections.abc import Iterator, Mapping
from typing import Any, Unpack

from tokenloom.building.outcome import Outcome, Spool
from tokenloom.building.totals import COUNTS
from tokenloom.chat import tool_schemas
from tokenloom.core.errors import DataError, Finding, TokenloomWarning, UsageError, plural
from tokenloom.curation.check import check_source
from tokenloom.reading.containers import container_of, extension_of
from tokenloom.reading.recipe_files import holds_recipe, is_named_yaml
from tokenloom.reading.sources import Source
from tokenloom.recipes.loading import read_recipe
from tokenloom.recipes.mistral_finetune import FinetuneRecipe
from tokenloom.recipes.recipe import Ingredient, Recipe, names_of
from tokenloom.store.store import Store
from tokenloom.tasks import BuildOptions

_NO_COUNTS = dict.fromkeys([*COUNTS, "extra_tokens"], 0)


class RecipeOutcome(Outcome):
    """Its `summary` has the sums, and under `sources`, each source's own."""

    @property
    def ok(self) -> bool:
        """Whether every source passes. One with `on_error: skip` may have bad records."""
        return self.complete and all(source["ok"] for source in self.summary["sources"])


def check(
    source: Source,
    *,
    tokenizer: object = None,
    against: Source | None = None,
    ngram: int | None = None,
    **options: Unpack[BuildOptions],
) -> Outcome:
    """Find every problem in a source or a recipe, writing nothing. Bad records are not raised.

    Args:
        source: Whatever `build` takes, or the path of any recipe that `from_recipe` does. Each of
            its training and evaluation sources is checked with its own options and tokenizer.
        tokenizer: As for `build`. With a recipe, as for `from_recipe`.
        against: An evaluation set that the source, or a recipe's training data, should not overlap.
        ngram: How many words in a row make an overlap, by default 13.
        **options: Those of `build`. They override a recipe's, in every source.

    Returns:
        The `findings`, a `summary` of counts, and whether all is `ok`.

    Examples:
        >>> for finding in tokenloom.check("recipe.yaml").findings:
        ...     print(finding)
    """
    if ngram is not None and against is None:
        raise UsageError("--ngram goes with --against, and does nothing alone.")
    if options.get("task") != "text" and (path := _recipe_in(source, tokenizer)):
        given = {name: value for name, value in options.items() if value is not None}
        return _check_recipe(
            read_recipe(path, tokenizer=tokenizer), path, against, given | {"ngram": ngram}
        )
    if tokenizer is None:
        raise UsageError("Checking data needs --tokenizer. Only a recipe can name its own.")
    return check_source(source, tokenizer=tokenizer, against=against, ngram=ngram, **options)


def would_build(checked: Outcome, options: Mapping[str, Any]) -> bool:
    return checked.ok or (checked.complete and options.get("on_error") == "skip")


def _recipe_in(source: Source, tokenizer: object) -> str | None:
    """The path, if the source is one recipe."""
    only = source[0] if isinstance(source, list | tuple) and len(source) == 1 else source
    if not isinstance(only, str | os.PathLike):
        return None
    path = os.path.expanduser(only)
    if tokenizer is None:
        # It cannot be checked as data, so even a faulty recipe is told of its faults.
        is_recipe = is_named_yaml(path) or (extension_of(path) != ".jsonl" and holds_recipe(path))
    else:
        is_recipe = not container_of(path) and holds_recipe(path)
    return path if is_recipe else None


def _check_recipe(
    recipe: Recipe, path: str, against: Source | None, overrides: dict[str, Any]
) -> RecipeOutcome:
    findings, complete = Spool(), not recipe.eval_fault
    sources: list[dict[str, Any]] = []
    is_strict = isinstance(recipe, FinetuneRecipe)
    for split, ingredients in ("train", recipe.train), ("eval", recipe.eval):
        held_out = against if split == "train" else None
        for name, ingredient in _named(ingredients):
            options = ingredient.options | overrides
            try:
                checked = _check_ingredient(ingredient, held_out, options)
            except UsageError as error:
                raise UsageError(f"{path}, {split} source {name}: {error}") from None
            ok = would_build(checked, options)
            if is_strict and any(each.code in tool_schemas.CODES for each in checked.lazy_findings):
                findings.extend(map(_as_validated, checked.lazy_findings))
                ok = False
            else:
                findings.extend(checked.lazy_findings)
            about = {"name": name, "split": split, "detected": checked.detected, "ok": ok}
            sources.append(about | checked.summary)
            complete &= checked.complete
    if recipe.eval_fault:
        message = f"its evaluation data cannot be read\n{recipe.eval_fault}"
        findings.extend([Finding("error", "unread-evaluation", path, None, message)])
    if is_strict and not tool_schemas.jsonschema():
        message = "tool schemas are not checked\nThat needs jsonschema: pip install jsonschema"
        findings.extend([Finding("note", "unchecked-schemas", path, None, message)])
    tasks = ", ".join(dict.fromkeys(source["task"] for source in sources if source["task"]))
    sums = {name: sum(source[name] for source in sources) for name in _NO_COUNTS}
    summary = {"task": tasks or "no task", **sums, "sources": sources}
    return RecipeOutcome(
        summary, f"a recipe of {plural(len(sources), 'source')}", findings, complete
    )


def _named(ingredients: list[Ingredient]) -> Iterator[tuple[str, Ingredient]]:
    """By the loader's names, which the parts of a joined source share."""
    names, name = iter(names_of([each for each in ingredients if not each.continues])), ""
    for each in ingredients:
        name = name if each.continues else next(names)
        yield name, each


def _check_ingredient(
    ingredient: Ingredient, against: Source | None, options: dict[str, Any]
) -> Outcome:
    """A source that cannot be read at all does not hide the problems of the others."""
    try:
        if ingredient.store:
            return _check_store(ingredient.store, against)
        return check_source(
            ingredient.paths, tokenizer=ingredient.tokenizer, against=against, **options
        )
    except DataError as error:
        summary = {"task": options.get("task"), **_NO_COUNTS}
        return Outcome(summary, "nothing that can be read", error.lazy_findings, complete=False)


def _check_store(path: str, against: Source | None) -> Outcome:
    """Its records were checked when it was built, and the bad ones are not in it."""
    summary = _NO_COUNTS | Store(path).summary
    if against is not None:
        message = (
            f"{path} is a store, so it is not compared with the evaluation set. "
            "`tokenloom select --against` does that."
        )
        warnings.warn(message, TokenloomWarning, stacklevel=2)
    sound = {"records": summary["records"] - summary["rejected"], "rejected": 0}
    return Outcome(summary | sound, "a store, whose records are not read again", ())


def _as_validated(finding: Finding) -> Finding:
    """A tool that would build here, but stop mistral-finetune, is an error under its YAML."""
    if finding.code not in tool_schemas.CODES:
        return finding
    return dataclasses.replace(finding, level="error")
