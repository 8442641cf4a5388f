"""`select`: a store and some rules to a view."""

from __future__ import annotations

import os
import warnings
from collections.abc import Iterable
from typing import TYPE_CHECKING, Any, Literal

import numpy as np

from tokenloom.building.source_files import source_options
from tokenloom.core import registry
from tokenloom.core.arrays import Array, Ragged
from tokenloom.core.errors import Finding, TokenloomWarning, UsageError, plural, quote
from tokenloom.core.options import check_names
from tokenloom.curation.duplicates import LEAST_THRESHOLD, ExactDuplicates, NearDuplicates
from tokenloom.curation.overlap import NONE, EvaluationSet
from tokenloom.curation.passes import Stage, run_stages
from tokenloom.curation.removals import Removals
from tokenloom.reading.sources import Source
from tokenloom.store import view_files
from tokenloom.store.folders import folder_at
from tokenloom.store.store import Store

if TYPE_CHECKING:
    from tokenloom.scoring.run import Run

THRESHOLD = 0.8
_FINDINGS_SHOWN = 5


def select(
    store: Store | str | os.PathLike[str],
    *,
    where: str | None = None,
    run: Run | str | os.PathLike[str] | None = None,
    against: Source | None = None,
    ngram: int | None = None,
    dedupe: Literal["exact", "near"] | None = None,
    threshold: float | None = None,
    out: str | os.PathLike[str] | None = None,
    workers: int | None = None,
    executor: Literal["local", "ray"] | None = None,
    ray_address: str | None = None,
) -> Store:
    """Choose whole records of a store or a view. The rules apply in the order given here.

    Args:
        store: A store or a view, or its path.
        where: A DuckDB expression over `store.table()`. A record stays if it is true of all its
            examples.
        run: A run of the store, whose columns, such as `mean_loss`, `where` may then use.
        against: An evaluation set. A record goes if it has a run of words from a question there.
        ngram: The words in such a run, by default 13. A shorter question must match whole.
        dedupe: Keep the first of records that are equal, or that are "near".
        threshold: The Jaccard index from which two are near, by default 0.8.
        out: Where to save the view.
        workers: As for `build`.
        executor: As for `build`.
        ray_address: As for `build`.

    Returns:
        A view. `view.selections[-1]` says how many records each rule removed, and `view.removed`
        lists each, with its reason and its match.

    Examples:
        >>> clean = tokenloom.select("chats.store", where="length < 4096", dedupe="near")
        >>> clean.write_records("clean.jsonl")
    """
    store = store if isinstance(store, Store) else Store(store)
    running = {"workers": workers, "executor": executor, "ray_address": ray_address}
    registry.build_options(running)
    _check_rules(store, where, run, against, ngram, dedupe, threshold)
    if out is not None:
        view_files.check_destination(folder_at(out).name)
    offsets = store.group_offsets
    removals = Removals(store, offsets[:-1])
    rules: dict[str, Any] = {}
    if where is not None:
        rules |= {"where": where, "run": _name_of(getattr(run, "path", run))}
        removals.remove("where", _failing(store, offsets, where, run))

    held_out = None
    if against is not None:
        held_out = EvaluationSet(against, source_options(store), ngram)
        held_out.restrict_to(store.spec)
        rules |= {"against": _name_of(against), "ngram": held_out.ngram}
    exact = ExactDuplicates() if dedupe else None
    near = NearDuplicates() if dedupe == "near" else None
    stages: list[Stage] = [each for each in (held_out, exact, near) if each]
    compared = run_stages(store, offsets[:-1], stages, running) if stages else None
    if held_out:
        _warn_of([*held_out.findings, *held_out.broad_matches()])
        matches = held_out.matches
        leaked = np.flatnonzero(removals.kept & (matches != NONE))
        removals.remove_leaks(leaked, matches[leaked], held_out.places)
    if exact:
        rules["dedupe"] = dedupe
        removals.remove_repeats("duplicate", exact.among(removals.kept))
    if near:
        rules["threshold"] = float(threshold or THRESHOLD)
        removals.remove_repeats("near-duplicate", near.among(removals.kept, rules["threshold"]))

    rules = {name: value for name, value in rules.items() if value is not None}
    selection = {"rules": rules, "compared": compared, **removals.counts()}
    view = store.select(np.repeat(removals.kept, np.diff(offsets)))
    view = view.explained(selection, removals.table)
    return view if out is None else view.save(out)


def _check_rules(
    store: Store, where: Any, run: Any, against: Any, ngram: Any, dedupe: Any, threshold: Any
) -> None:
    if dedupe is not None:
        check_names([dedupe], ("exact", "near"), "dedupe value")
    for name, value, rule, is_given in (
        ("run", run, "where", where is not None),
        ("ngram", ngram, "against", against is not None),
        ("threshold", threshold, "dedupe near", dedupe == "near"),
    ):
        if value is not None and not is_given:
            raise UsageError(f"--{name} goes with --{rule}, and does nothing alone.")
    if threshold is not None and not (
        isinstance(threshold, int | float | np.floating) and LEAST_THRESHOLD <= threshold <= 1
    ):
        raise UsageError(f"threshold must be from {LEAST_THRESHOLD} to 1, not {quote(threshold)}.")
    if dedupe == "near" and store.spec.words_in is None:
        raise UsageError(
            f"Near duplicates are found by their words, and those say too little of {store.task}. "
            "Pass --dedupe exact."
        )


def _failing(store: Store, offsets: Array, where: str, run: Any) -> Array:
    from tokenloom.curation.where import evaluate

    is_true, is_null = evaluate(store, where, run)
    if nulls := int(is_null.sum()):
        message = (
            f"where is null for {plural(nulls, 'example')}, which lack a value, so their records "
            "are removed. To keep them, add `or COLUMN is null`."
        )
        warnings.warn(message, TokenloomWarning, stacklevel=3)
    if len(offsets) > len(store):  # Each record is one example.
        return np.flatnonzero(~is_true)
    return np.flatnonzero(Ragged(~is_true, offsets).sums())


def _name_of(given: Any) -> Any:
    """For the view's file."""
    if given is None or isinstance(given, str | os.PathLike):
        return given and os.fspath(given)
    if isinstance(given, list | tuple) and all(isinstance(n, str | os.PathLike) for n in given):
        return list(map(os.fspath, given))
    return "<iterable>"


def _warn_of(findings: Iterable[Finding]) -> None:
    findings = list(findings)
    for finding in findings[:_FINDINGS_SHOWN]:
        warnings.warn(str(finding).replace("warning: ", "", 1), TokenloomWarning, stacklevel=3)
    if more := len(findings[_FINDINGS_SHOWN:]):
        message = f"… and {more:,} more about the evaluation set. `check --against` lists them all."
        warnings.warn(message, TokenloomWarning, stacklevel=3)
