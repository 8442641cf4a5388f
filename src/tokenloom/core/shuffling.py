"""Randomness as pure functions of a key.

Saved loader states and splits rest on these, so they must give the same values in every release,
which NumPy's generators do not promise.
"""

import numpy as np
from xxhash import xxh3_64_intdigest

from tokenloom.core.arrays import Array

_ROUNDS = 6


def key_of(*parts: object) -> int:
    return xxh3_64_intdigest("/".join(map(str, parts)).encode())


def scramble(values: Array, key: int | Array) -> Array:
    """64 well-mixed bits for each value: the finaliser of SplitMix64."""
    bits = values.astype(np.uint64) * 0x9E3779B97F4A7C15 + np.asarray(key, np.uint64)
    bits = (bits ^ (bits >> 30)) * 0xBF58476D1CE4E5B9
    bits = (bits ^ (bits >> 27)) * 0x94D049BB133111EB
    return np.asarray(bits ^ (bits >> 31))


def shuffled(size: int, key: int) -> Array:
    return np.argsort(scramble(np.arange(size), key), kind="stable")


def permute(indices: Array, sizes: Array | int, keys: Array | int) -> Array:
    """Where a permutation of `range(size)` sends each index, without making the permutation.

    A Feistel network shuffles the next power of two, and is applied again to whatever it sends
    past the end. Sizes and keys may differ from index to index.
    """
    values = indices.astype(np.uint64)
    ends = np.broadcast_to(sizes, values.shape).astype(np.uint64)
    keys = np.broadcast_to(np.asarray(keys, np.uint64), values.shape)
    widths = np.maximum(np.frexp((ends - np.uint64(1)).astype(float))[1], 2).astype(np.uint64)
    pending = np.arange(len(values))
    while len(pending):
        values[pending] = _feistel(values[pending], widths[pending], keys[pending])
        pending = pending[values[pending] >= ends[pending]]
    return values.astype(np.int64)


def _feistel(values: Array, widths: Array, keys: Array) -> Array:
    one = np.uint64(1)
    low_width = widths >> one
    masks = (one << (widths - low_width)) - one, (one << low_width) - one
    halves = [values >> low_width, values & masks[1]]
    for turn in range(_ROUNDS):
        side = turn % 2
        noise = scramble(halves[1 - side] + np.uint64(turn << 40), keys)
        halves[side] = (halves[side] + noise) & masks[side]
    joined: Array = halves[0] << low_width | halves[1]
    return joined
