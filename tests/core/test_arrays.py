import numpy as np
import pytest

from tokenloom.core.arrays import Ragged, trues_before


@pytest.mark.parametrize("size", [0, 1, 63, 64, 65, 1000])
def test_trues_before(size):
    mask = np.random.default_rng(size).random(size) < 0.6
    expected = [int(mask[:place].sum()) for place in range(size + 1)]
    assert trues_before(mask, np.arange(size + 1)).tolist() == expected


def test_keep():
    rows = [[1], [], [2, 3], [4], [5, 6], []]
    for bits in range(2 ** len(rows)):
        chosen = [bool(bits >> row & 1) for row in range(len(rows))]
        kept = Ragged.from_lists(rows).keep(np.array(chosen))
        expected = [row for row, on in zip(rows, chosen, strict=True) if on]
        assert [kept[row].tolist() for row in range(len(kept))] == expected
