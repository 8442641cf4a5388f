"""The arithmetic of mixing: which source each row comes from, by whole-number weights.

Shares of rows go by the quota method of apportionment (Balinski and Young): among the sources that
may have one more row without passing their share, take the one whose next row is due soonest.
After any number of rows, every source is within one row of its share.
"""

import math
from collections.abc import Sequence
from fractions import Fraction

import numpy as np

from tokenloom.core.arrays import Array, ranges

_EXACT_IN_FLOATS = 2**52
_ROUNDING = 2.0**-49  # More than a few operations on floats can be out by.
_MOST_AT_ONCE = 1 << 16


def whole_weights(weights: Sequence[float]) -> tuple[int, ...]:
    """The smallest integers in the same ratio, reading 0.1 as a tenth."""
    exact = [Fraction(str(weight)) for weight in weights]
    scale = math.lcm(*(weight.denominator for weight in exact))
    common = math.gcd(*(int(weight * scale) for weight in exact))
    return tuple(int(weight * scale) // common for weight in exact)


def by_due_time(amounts: Array, sources: Array, weights: Sequence[int]) -> Array:
    """The order of `amounts[i] / weights[sources[i]]`, exactly. Ties stay as they are."""
    scale = 1 << max(max(weights).bit_length() - 53, 0)
    times = amounts / np.array([weight / scale for weight in weights])[sources]
    if (int(amounts.max()) + 1) * max(weights) < _EXACT_IN_FLOATS:
        return np.argsort(times, kind="stable")
    order: Array = times.argsort()
    is_close = np.diff(times[order]) <= times[order[1:]] * _ROUNDING
    doubtful = np.append(is_close, False) | np.append(False, is_close)
    own = order[doubtful]
    # Two such fractions that differ do so within this many bits.
    bits = 2 * max(weights).bit_length()
    exact = zip(amounts[own].tolist(), sources[own].tolist(), own.tolist(), strict=True)
    keys = sorted([((amount << bits) // weights[source], place) for amount, source, place in exact])
    order[doubtful] = [place for _, place in keys]
    return order


def _earliest_rows(before: Array, sources: Array, weights: Sequence[int]) -> Array:
    """`before * total // weight`: how many rows must precede a source's next, exactly."""
    total = sum(weights)
    rough = before / np.array([weight / total for weight in weights])[sources]
    rows: Array = rough.astype(np.int64)
    doubtful = np.flatnonzero(np.abs(rough - rough.round()) <= rough * _ROUNDING)
    own = np.array(weights, object)[sources[doubtful]]
    rows[doubtful] = before[doubtful].astype(object) * total // own
    return rows


def draw(weights: Sequence[int], drawn: Sequence[int], count: int) -> Array:
    """The sources of the next `count` rows, after each source has given `drawn` rows.

    The rule is applied the other way round, which gives the same rows with no search through the
    sources: in the order in which they are due, each row takes the first free place that it may.
    """
    total, done = sum(weights), sum(drawn)
    allowed = np.array([-(-(done + count) * weight // total) for weight in weights])
    counts = (allowed - drawn).clip(0)
    sources, before = np.repeat(np.arange(len(weights)), counts), ranges(np.array(drawn), counts)
    order = by_due_time(before + 1, sources, weights)
    sources, before = sources[order], before[order]
    taken, places = bytearray(len(sources)), []
    for place in (_earliest_rows(before, sources, weights) - done).clip(0).tolist():
        place = taken.find(0, place)
        taken[place] = 1
        places.append(place)
    chosen = np.empty_like(sources)
    chosen[places] = sources
    return chosen[:count]


def drawn_after(weights: Sequence[int], rows: int) -> tuple[int, ...]:
    """How many of the first `rows` rows each source gives, without drawing them all.

    Every row that is due by then has come, and some that are not. Until the first of those may
    come, it does not matter which rows took which places, so drawing can start there.
    """
    total = sum(weights)
    undecided = (
        rows * weight // total * total // weight for weight in weights if rows * weight % total
    )
    start = min(undecided, default=rows)
    drawn = np.array([start * weight // total for weight in weights])
    may_have_more = np.flatnonzero([start * weight % total > 0 for weight in weights])
    drawn[may_have_more[: start - drawn.sum()]] += 1
    for first in range(start, rows, _MOST_AT_ONCE):
        sources = draw(weights, drawn.tolist(), min(_MOST_AT_ONCE, rows - first))
        drawn += np.bincount(sources, minlength=len(weights))
    return tuple(drawn.tolist())
