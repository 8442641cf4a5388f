"""MinHash: 128 bytes for each record, from which the Jaccard index of any two is estimated.

The sets that are compared are of runs of three words. Under each of 128 permutations, two sets have
the same least member as often as their index says. One byte of that member is kept.
"""

from __future__ import annotations

import numpy as np

from tokenloom.core.arrays import Array, Ragged
from tokenloom.core.shuffling import scramble
from tokenloom.curation.words import stretches_of

PERMUTATIONS = 128
_BLOCK = 1 << 15
_ODD = (scramble(np.arange(PERMUTATIONS + 1), 1) | 1).astype(np.uint32)
_FIRST, _SECOND = scramble(np.arange(2), 2) | 1
_BY_CHANCE = 1 / 256


def minima(words: Ragged) -> Array:
    """For each row, and each permutation: its least run. That of a union is the lesser of two."""
    least = np.full((len(words), PERMUTATIONS), 2**32 - 1, np.uint32)
    for first, rows in stretches_of(words, _BLOCK):
        if not len(filled := np.flatnonzero(rows.lengths)):
            continue
        starts = rows.starts[filled]
        # Each half serves half of the permutations, so that equal halves do not make a duplicate.
        halves = _shingles(rows.values, starts, rows.lengths[filled]).view("<u4").reshape(-1, 2).T
        halves = halves.copy()
        permuted = np.empty_like(halves[0])
        own = np.empty((PERMUTATIONS, len(starts)), np.uint32)
        for number in range(PERMUTATIONS):
            np.multiply(halves[number % 2], _ODD[number], out=permuted)
            np.minimum.reduceat(permuted, starts, out=own[number])
        least[first + filled] = own.T
    return least


def signatures(least: Array) -> Array:
    """From `minima`, whose own high bits are mostly 0, and whose low ones are not independent."""
    own: Array = (least * _ODD[-1] >> 24).astype(np.uint8)
    return own


def similarity(agreeing: Array) -> Array:
    """The Jaccard index of two records whose signatures have so many bytes in common."""
    estimate: Array = (agreeing / PERMUTATIONS - _BY_CHANCE) / (1 - _BY_CHANCE)
    return estimate


def _shingles(words: Array, starts: Array, lengths: Array) -> Array:
    """One for each word. A row's last two repeat its first, which in a short row is all of it."""
    lasts = starts + lengths - 1
    second, third = np.roll(words, -1), np.roll(words, -2)
    second[lasts] = third[lasts] = third[lasts - 1] = 0
    shingles = scramble(words * _FIRST + second * _SECOND + third, 0)
    for back in (0, 1):
        has_more = lengths > back + 1
        shingles[lasts[has_more] - back] = shingles[starts[has_more]]
    return shingles
