from collections import Counter

import numpy as np
import pytest

from tokenloom.core.shuffling import Permutations, permute, scramble


@pytest.mark.parametrize("size", [1, 2, 3, 4, 5, 17, 64, 65, 1000])
def test_permute_is_a_permutation(size):
    assert sorted(permute(np.arange(size), size, 7).tolist()) == list(range(size))


def test_every_index_goes_everywhere_about_as_often():
    keys = scramble(np.arange(10_000), 0)
    counts = Counter(permute(np.full(10_000, 3), 10, keys).tolist())
    assert all(850 < counts[place] < 1150 for place in range(10))


def test_looking_the_noise_up_gives_the_same_permutations():
    rng, sizes = np.random.default_rng(0), np.array([1, 2, 3, 17, 64, 65, 70_000, 2**31 + 5])
    keys, kinds = scramble(np.arange(len(sizes)), 3), rng.integers(len(sizes), size=2000)
    indices = rng.integers(sizes[kinds])
    expected = permute(indices, sizes[kinds], keys[kinds])
    assert Permutations(sizes, keys)(indices, kinds).tolist() == expected.tolist()


def test_scramble_gives_splitmix64s_published_outputs():
    assert scramble(np.arange(1, 3), 1234567).tolist() == [6457827717110365317, 3203168211198807973]
