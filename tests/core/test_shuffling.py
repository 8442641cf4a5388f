from collections import Counter

import numpy as np
import pytest

from tokenloom.core.shuffling import permute, scramble


@pytest.mark.parametrize("size", [1, 2, 3, 4, 5, 17, 64, 65, 1000])
def test_permute_is_a_permutation(size):
    assert sorted(permute(np.arange(size), size, 7).tolist()) == list(range(size))


def test_every_index_goes_everywhere_about_as_often():
    keys = scramble(np.arange(10_000), 0)
    counts = Counter(permute(np.full(10_000, 3), 10, keys).tolist())
    assert all(850 < counts[place] < 1150 for place in range(10))


def test_scramble_gives_splitmix64s_published_outputs():
    assert scramble(np.arange(1, 3), 1234567).tolist() == [6457827717110365317, 3203168211198807973]
