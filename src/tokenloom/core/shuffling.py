"""Randomness as pure functions of a key.

Saved loader states and splits rest on these, so they must give the same values in every release,
which NumPy's generators do not promise.
"""

from collections.abc import Callable

import numpy as np
from xxhash import xxh3_64_intdigest

from tokenloom.core.arrays import Array, offsets_of, ranges

_ROUNDS = 6
_GOLDEN = 0x9E3779B97F4A7C15
# As arrays, since NumPy takes longer to convert a Python number than to shift a few hundred.
_STEP, _FIRST, _SECOND, _30, _27, _31 = (
    np.array(each, np.uint64)
    for each in (_GOLDEN, 0xBF58476D1CE4E5B9, 0x94D049BB133111EB, 30, 27, 31)
)
_ROUND_KEYS = [np.array((turn << 40) * _GOLDEN % 2**64, np.uint64) for turn in range(_ROUNDS)]
_Noise = Callable[[int, Array], Array]
"""What a round of a Feistel network adds to one half of each index, given the other."""


def key_of(*parts: object) -> int:
    return xxh3_64_intdigest("/".join(map(str, parts)).encode())


def scramble(values: Array, key: int | Array) -> Array:
    """64 well-mixed bits for each value: the finaliser of SplitMix64."""
    bits: Array = np.asarray(values.astype(np.uint64) * _STEP + np.asarray(key, np.uint64))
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
    every = np.broadcast_to(np.asarray(keys, np.uint64), indices.shape)
    sizes = np.broadcast_to(sizes, indices.shape)

    def noise_for(chosen: Array | slice) -> _Noise:
        own = every[chosen]
        return lambda turn, half: _noise(turn, half, own)

    return _walk(indices, sizes, _bits_for(sizes), noise_for)


class Permutations:
    """The same as `permute`, for many indices in the same few ranges.

    A half of an index has few values, so each round's noise is worked out once and looked up.
    """

    def __init__(self, sizes: Array, keys: Array) -> None:
        self._sizes, self._bits = sizes, _bits_for(sizes)
        counts = 1 << (self._bits.astype(np.int64) + 1) // 2
        self._firsts = offsets_of(counts)[:-1]
        halves, own = ranges(0, counts), np.repeat(keys, counts)
        self._tables = [_noise(turn, halves, own) for turn in range(_ROUNDS)]

    def __call__(self, indices: Array, kinds: Array) -> Array:
        """`kinds` says which of the ranges each index is in."""

        def noise_for(chosen: Array | slice) -> _Noise:
            firsts = self._firsts[kinds[chosen]]
            return lambda turn, half: self._tables[turn].take(firsts + half)

        return _walk(indices, self._sizes[kinds], self._bits[kinds], noise_for)


def _bits_for(sizes: Array) -> Array:
    bits: Array = np.maximum(np.frexp(sizes - 1.0)[1], 2).astype(np.uint32)
    return bits


def _noise(turn: int, halves: Array, keys: Array) -> Array:
    return scramble(halves, keys + _ROUND_KEYS[turn]).astype(np.uint32)


def _walk(
    indices: Array, sizes: Array, bits: Array, noise_for: Callable[[Array | slice], _Noise]
) -> Array:
    values = _feistel(indices, bits, noise_for(slice(None)))
    pending = np.flatnonzero(values >= sizes)
    while len(pending):
        values[pending] = again = _feistel(values[pending], bits[pending], noise_for(pending))
        pending = pending[again >= sizes[pending]]
    return values


def _feistel(values: Array, bits: Array, noise: _Noise) -> Array:
    one, low_bits = np.uint32(1), bits >> 1
    masks = (one << (bits - low_bits)) - one, (one << low_bits) - one
    halves = (values >> low_bits).astype(np.uint32), values.astype(np.uint32) & masks[1]
    for turn in range(_ROUNDS):
        side = turn % 2
        half = halves[side]
        half += noise(turn, halves[1 - side])
        half &= masks[side]
    joined: Array = halves[0].astype(np.int64) << low_bits | halves[1]
    return joined
