"""Examples that are longer than a row: what is cut, and whether that is acceptable."""

from __future__ import annotations

import warnings
from collections.abc import Sequence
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

    def __add__(self, other: Cuts) -> Cuts:
        return Cuts(
            *(a + b for a, b in zip(vars(self).values(), vars(other).values(), strict=True))
        )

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
        return (
            f"{done}; {self.labels_lost:,} of {self.labels:,} labels lost ({self.share_lost:.1%})"
        )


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


def refuse_too_much(
    stores: Sequence[Store],
    objective: Objective | None,
    rule: RowRule,
    cuts: Cuts,
    overflow: Overflow,
) -> None:
    tolerated, option, limit = _TOLERATED[overflow], rule.limiting, rule.limit or 0
    if cuts.share_lost <= tolerated and not (overflow == "error" and cuts.left_out):
        return

    def fitted(size: int) -> tuple[Groups, Cuts]:
        # A tree that may be parted loses just what packing does.
        is_whole = objective and objective.keeps_groups_whole
        return fit_stores(stores, objective, RowRule(rule.batching if is_whole else "pack", size))

    enough = longest = int(fitted(NO_LIMIT)[0].costs.max())
    if overflow == "auto":
        # Powers of two, and the halves between them.
        usual = sorted(base << shift for base in (2, 3) for shift in range(32))
        larger = (size for size in usual if limit < size < longest)
        enough = next((size for size in larger if fitted(size)[1].share_lost <= tolerated), longest)
    raise DataError.at(
        ", ".join(store.name for store in stores),
        "overflow",
        f"{option}={limit} is too short: {cuts}\n"
        f'{option}={enough} would do. To accept the loss, pass overflow="fit".',
    )


def warn_of(cuts: Cuts, rule: RowRule) -> None:
    if cuts:
        warnings.warn(
            f"To fit {rule.limiting}={rule.limit}: {cuts}.", TokenloomWarning, stacklevel=3
        )
