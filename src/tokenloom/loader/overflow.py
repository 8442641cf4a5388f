"""Examples that are longer than a row: what is cut, and whether that is acceptable."""

from __future__ import annotations

import warnings
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass
from typing import Literal

import numpy as np

from tokenloom.core.errors import DataError, TokenloomWarning, plural
from tokenloom.core.overflow import Pieces
from tokenloom.loader.groups import Groups, groups_of, prompts_of
from tokenloom.loader.plans import RowRule
from tokenloom.store.store import Store
from tokenloom.training.objectives.base import NO_LIMIT, Objective

Overflow = Literal["auto", "fit", "error"]

_TOLERATED = {"auto": 0.05, "fit": 1.0, "error": 0.0}


@dataclass(frozen=True)
class Cuts:
    """Counts of examples, and of labels, over one epoch."""

    split: int = 0
    shortened: int = 0
    left_out: int = 0
    labels_lost: int = 0
    labels: int = 0
    is_estimate: bool = False
    """Whether they were scaled up from a sample."""

    @property
    def counts(self) -> dict[str, int]:
        return {name: count for name, count in vars(self).items() if name != "is_estimate"}

    def __add__(self, other: Cuts) -> Cuts:
        counts = {name: count + other.counts[name] for name, count in self.counts.items()}
        return Cuts(**counts, is_estimate=self.is_estimate or other.is_estimate)

    def times(self, scale: float) -> Cuts:
        counts = {name: round(count * scale) for name, count in self.counts.items()}
        return Cuts(**counts, is_estimate=True)

    def __bool__(self) -> bool:
        return bool(self.split or self.shortened or self.left_out)

    @property
    def share_lost(self) -> float:
        return self.labels_lost / max(self.labels, 1)

    def __str__(self) -> str:
        kinds = {
            "cut into pieces": self.split,
            "shortened": self.shortened,
            "left out": self.left_out,
        }
        done = ", ".join(
            f"{plural(count, 'example')} {what}" for what, count in kinds.items() if count
        )
        lost = f"{self.labels_lost:,} of {self.labels:,} labels lost ({self.share_lost:.1%})"
        return f"{done}; {lost}{', going by a sample' if self.is_estimate else ''}"


def fit_stores(
    stores: Sequence[Store], objective: Objective | None, rule: RowRule
) -> tuple[Groups, Cuts]:
    """The stores' groups, and what fitting them has cost. With no objective, their prompts."""
    parts, cuts = [], Cuts()
    for store in stores:
        groups = groups_of(store, objective, rule) if objective else prompts_of(store, rule)
        parts.append(groups)
        if groups.pieces.examples is None:
            cuts += Cuts(labels=int(groups.pieces.targets.sum()))
        else:
            whole = (
                objective.fit(store, NO_LIMIT)
                if objective
                else Pieces(store.lengths, store.targets)
            )
            cuts += _count(len(store), whole, groups.pieces)
    return Groups.joined(parts, stores), cuts


def _count(examples: int, whole: Pieces, kept: Pieces) -> Cuts:
    """`whole` are the pieces that there would be with no limit."""
    labels, owners = int(whole.targets.sum()), whole.locate(np.arange(len(whole)))[0]
    assert kept.examples is not None
    counts = np.bincount(kept.examples, minlength=examples)[owners]
    targets = np.bincount(kept.examples, kept.targets, examples)[owners]
    kinds = counts > 1, (counts == 1) & (targets < whole.targets), counts == 0
    split, shortened, left_out = (int(np.count_nonzero(kind)) for kind in kinds)
    return Cuts(split, shortened, left_out, labels - int(kept.targets.sum()), labels)


def is_tolerated(cuts: Cuts, overflow: Overflow) -> bool:
    return cuts.share_lost <= _TOLERATED[overflow] and not (overflow == "error" and cuts.left_out)


def too_short(
    name: str,
    parts: Callable[[], Iterator[Sequence[Store]]],
    objective: Objective | None,
    rule: RowRule,
    cuts: Cuts,
) -> DataError:
    """The refusal of `cuts`, with the lengths that would do. `parts` gives what was counted."""
    option, limit = rule.limiting, rule.limit or 0

    def fitted(size: int) -> Iterator[tuple[Groups, Cuts]]:
        # A tree that may be parted loses just what packing does.
        batching = rule.batching if objective and objective.keeps_groups_whole else "pack"
        return (fit_stores(own, objective, RowRule(batching, size)) for own in parts())

    def keeps_most(size: int) -> bool:
        return is_tolerated(sum((own for _, own in fitted(size)), Cuts()), "auto")

    longest = max(int(groups.costs.max(initial=0)) for groups, _ in fitted(NO_LIMIT))
    # Powers of two, and the halves between them.
    usual = sorted(base << shift for base in (2, 3) for shift in range(32))
    sizes = [limit, *(size for size in usual if limit < size < longest)]
    enough = next(filter(keeps_most, sizes), longest)
    if enough == limit:
        advice = f'{option}={longest} would do. {limit} keeps 95%, which overflow="auto" accepts.'
    elif enough == longest:
        advice = f"{option}={longest} would do, both for 95% of the labels and for all."
    else:
        advice = (
            f"{option}={enough} would do for 95% of the labels, and {option}={longest} for all."
        )
    advice += ' To accept the loss, give the loader overflow="fit", or --overflow fit.'
    return DataError.at(name, "overflow", f"{option}={limit} is too short: {cuts}\n{advice}")


def warn_of(cuts: Sequence[Cuts], names: Sequence[str], rule: RowRule) -> None:
    """There is one of each for each source."""
    if total := sum(cuts, Cuts()):
        message = f"To fit {rule.limiting}={rule.limit}: {total}."
        share, name = max(zip((each.share_lost for each in cuts), names, strict=True))
        if share > total.share_lost:
            message += f" Of its own labels, {name} loses the most: {share:.1%}."
        warnings.warn(message, TokenloomWarning, stacklevel=5)


@dataclass
class LateCuts:
    """Warns of a block that loses labels, or too many of them, where the sample did not."""

    name: str
    rule: RowRule
    known: Cuts

    def __call__(self, cuts: Cuts) -> None:
        if any(
            is_tolerated(self.known, level) and not is_tolerated(cuts, level)
            for level in ("error", "auto")
        ):
            self.known = cuts
            message = (
                f"To fit {self.rule.limiting}={self.rule.limit}, in one block of {self.name}: "
                f"{cuts}. `tokenloom plan` counts all blocks."
            )
            warnings.warn(message, TokenloomWarning, stacklevel=2)
