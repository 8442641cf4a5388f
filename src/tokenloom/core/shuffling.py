"""Randomness as pure functions of a key.

Saved loader states and splits rest on these, so they must give the same values in every release,
which NumPy's generators do not promise.
"""

import numpy as np
from xxhash import xxh3_64_intdigest

from tokenloom.core.arrays import Array

_ROUNDS = 6
_GOLDEN = 0x9E3779B97F4A7C15
# As arrays, since NumPy takes longer to convert a Python number than to shift a few hundred.
_STEP, _FIRST, _SECOND, _30, _27, _31 = (
    np.array(each, np.uint64)
    for each in (_GOLDEN, 0xBF58476D1CE4E5B9, 0x94D049BB133111EB, 30, 27, 31)
)
_ROUND_KEYS = [np.array((turn << 40) * _GOLDEN % 2**64, np.uint64) for turn in range(_ROUNDS)]


def key_of(*parts: object) -> int:
    return xxh3_64_intdigest("/".join(map(str, parts)).encode())


def scramble(values: Array, key: int | Array) -> Array:
    """64 well-mixed bits for each value: the finaliser of SplitMix64."""
    return _mixed(np.asarray(values.astype(np.uint64) * _STEP + np.asarray(key, np.uint64)))


def _mixed(bits: Array) -> Array:
    """In place."""
    bits ^= bits >> _30
    bits *= _FIRST
    bits ^= bits >> _27
    bits *= _SECOND
    bits ^= bits >> _31
    return bits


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
    widths = np.maximum(np.frexp(np.asarray(sizes) - 1.0)[1], 2).astype(np.uint64)
    widths = np.broadcast_to(widths, values.shape)
    values = _feistel(values, widths, keys)
    pending = np.flatnonzero(values >= ends)
    while len(pending):
        values[pending] = again = _feistel(values[pending], widths[pending], keys[pending])
        pending = pending[again >= ends[pending]]
    return values.view(np.int64)


def _feistel(values: Array, widths: Array, keys: Array) -> Array:
    one = np.uint64(1)
    low_width = widths >> one
    masks = (one << (widths - low_width)) - one, (one << low_width) - one
    halves = values >> low_width, values & masks[1]
    for turn, round_key in enumerate(_ROUND_KEYS):
        side = turn % 2
        half, noise = halves[side], halves[1 - side] * _STEP
        noise += keys
        noise += round_key
        half += _mixed(noise)
        half &= masks[side]
    joined: Array = halves[0] << low_width | halves[1]
    return joined
