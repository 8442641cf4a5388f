"""A hash of a sequence that is the same wherever the sequence is cut.

It is the sum of each item's hash times a power of a base, which its place decides.
"""

from collections.abc import Iterable
from functools import cache

import numpy as np

from tokenloom.core.arrays import Array
from tokenloom.store.manifest import Shard

PRIME, BASE = 2**61 - 1, 0x1E3779B97F4A7C15
_BLOCK = 1024
# Products of two limbs, summed over a block, stay within 64 bits.
_LIMB = 22
_SHIFTS = np.array([0, _LIMB, 2 * _LIMB], np.uint64)


def polynomial(digests: Array) -> int:
    padded = np.concatenate([np.zeros(-len(digests) % _BLOCK, np.uint64), digests])
    sums = _limbs(padded).reshape(3, -1, _BLOCK) @ _powers().T
    total, step = 0, pow(BASE, _BLOCK, PRIME)
    for block in sums.transpose(1, 0, 2).tolist():
        own = sum(block[i][j] << _LIMB * (i + j) for i in range(3) for j in range(3))
        total = (total * step + own) % PRIME
    return total


def join_contents(shards: Iterable[Shard]) -> int:
    total = 0
    for shard in shards:
        total = (total * pow(BASE, shard.examples, PRIME) + shard.content) % PRIME
    return total


@cache
def _powers() -> Array:
    powers = [1]
    while len(powers) < _BLOCK:
        powers.append(powers[-1] * BASE % PRIME)
    return _limbs(np.array(powers[::-1], np.uint64))


def _limbs(values: Array) -> Array:
    limbs: Array = values >> _SHIFTS[:, None] & np.uint64(2**_LIMB - 1)
    return limbs
