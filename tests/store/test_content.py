import numpy as np
import pytest

from tokenloom.store.content import BASE, PRIME, polynomial


@pytest.mark.parametrize("size", [0, 1, 1024, 2500])
def test_blocks_give_what_horners_rule_does(size):
    digests = np.random.default_rng(0).integers(0, 2**64, size, np.uint64)
    digests[: size // 2] = 2**64 - 1
    expected = 0
    for digest in digests.tolist():
        expected = (expected * BASE + digest) % PRIME
    assert polynomial(digests) == expected
