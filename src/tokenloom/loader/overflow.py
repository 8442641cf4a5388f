"""Examples that are longer than a row: what is cut, and whether that is acceptable."""

from __future__ import annotations

import warnings
from collections.abc import Sequence
from dataclasses import dataclass
from typing import Literal

import numpy as np

from tokenloom.arrays import Array, offsets_of
from tokenloom.errors import DataError, TokenloomWarning, plural
from tokenloom.fitting import FitRule, Pieces, fit
from tokenloom.store.store import Store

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
    stores: Sequence[Store], limit: int | None, *, prompts: bool = False
) -> tuple[Pieces, Cuts]:
    """The pieces of the stores, whose examples are numbered end to end."""
    parts, cuts = [], Cuts()
    for store in stores:
        lengths, targets = store.lengths, store.targets
        rule: FitRule = "whole" if prompts else store.manifest.fit
        if store.manifest.objective == "seq2seq" and not prompts:
            lengths = np.maximum(lengths, targets)
        for long in np.flatnonzero(lengths > limit) if prompts and limit else ():
            lengths[long] = store[long]["context_length"]
        pieces = fit(rule, lengths, targets, limit or 2**32 - 1, store.replies)
        parts.append(pieces)
        cuts += _count(store, lengths, int(targets.sum()), pieces, limit)
    if len(parts) == 1:
        return parts[0], cuts
    lengths = np.concatenate([part.lengths for part in parts])
    targets = np.concatenate([part.targets for part in parts])
    if all(part.examples is None for part in parts):
        return Pieces(lengths, targets), cuts
    firsts = offsets_of([len(store) for store in stores])
    examples, starts = zip(*(part.locate(np.arange(len(part))) for part in parts), strict=True)
    numbers = [local + first for local, first in zip(examples, firsts, strict=False)]
    return Pieces(lengths, targets, np.concatenate(numbers), np.concatenate(starts)), cuts


def _count(store: Store, lengths: Array, labels: int, pieces: Pieces, limit: int | None) -> Cuts:
    if pieces.examples is None:
        return Cuts(labels=labels)
    long, lost = int(np.count_nonzero(lengths > limit)), labels - int(pieces.targets.sum())
    if store.manifest.fit == "split":
        return Cuts(split=long, labels_lost=lost, labels=labels)
    left_out = len(lengths) - len(pieces)
    return Cuts(0, long - left_out, left_out, lost, labels)


def refuse_too_much(
    stores: Sequence[Store], cuts: Cuts, limit: int, overflow: Overflow, option: str
) -> None:
    """`option` is the name of the argument that set the limit."""
    tolerated = _TOLERATED[overflow]
    if cuts.share_lost <= tolerated and not (overflow == "error" and cuts.left_out):
        return
    longest = int(fit_stores(stores, None)[0].lengths.max())
    enough = longest
    if overflow == "auto":
        # Powers of two, and the halves between them.
        usual = sorted(base << shift for base in (2, 3) for shift in range(32))
        larger = (size for size in usual if limit < size < longest)
        enough = next(
            (n for n in larger if fit_stores(stores, n)[1].share_lost <= tolerated), longest
        )
    raise DataError.at(
        ", ".join(store.name for store in stores),
        "overflow",
        f"{option}={limit} is too short: {cuts}\n"
        f'{option}={enough} would do. To accept the loss, pass overflow="fit".',
    )


def warn_of(cuts: Cuts, limit: int, option: str) -> None:
    if cuts:
        warnings.warn(f"To fit {option}={limit}: {cuts}.", TokenloomWarning, stacklevel=3)
