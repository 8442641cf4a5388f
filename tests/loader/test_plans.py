"""Properties of the planner, which sees nothing but each group's cost."""

import numpy as np
import pytest

from tokenloom.loader.plans import RowRule

pytestmark = pytest.mark.once

ROOM = 64
RULES = [
    RowRule("pack", ROOM),
    RowRule("pad", ROOM),
    RowRule("bucket", None, ROOM),
    RowRule("bucket", None, ROOM, 3),
]


def random_costs(seed):
    """Few or many groups, of a few costs or of all, so that every way of planning is taken."""
    rng = np.random.default_rng(seed)
    kinds = rng.integers(1, ROOM + 1, rng.choice([1, 3, 200]))
    return rng.choice(kinds, rng.choice([1, 2, 30, 1500])).astype(np.uint32)


def rows_of(plan, key, numbers=None):
    rows = plan.rows(np.arange(len(plan)) if numbers is None else numbers, key)
    return [rows[number].tolist() for number in range(len(rows))]


def first_fit_decreasing(costs):
    free = []
    for cost in sorted(costs.tolist(), reverse=True):
        row = next((row for row, left in enumerate(free) if left >= cost), len(free))
        free[row : row + 1] = [(free[row] if row < len(free) else ROOM) - cost]
    return len(free)


@pytest.mark.parametrize("window", [None, 17])
@pytest.mark.parametrize("rule", RULES, ids=str)
def test_each_group_comes_once_in_a_row_that_holds_it(rule, window):
    for seed in range(15):
        costs, key = random_costs(seed), [None, seed][seed % 3 > 0]
        plan = rule.plan(costs, shuffle=key is not None, window=window)
        rows = rows_of(plan, key)
        assert sorted(group for row in rows for group in row) == list(range(len(costs)))
        for row in rows:
            assert 1 <= len(row) <= (1 if rule.batching == "pad" else rule.max_examples or ROOM)
            assert (
                sum(costs[row]) if rule.batching == "pack" else len(row) * max(costs[row])
            ) <= ROOM
            assert not window or len({group // window for group in row}) == 1


@pytest.mark.parametrize("window", [None, 17])
@pytest.mark.parametrize("rule", RULES, ids=str)
def test_a_row_is_the_same_whichever_others_are_asked_for(rule, window):
    for seed in range(15):
        used, fresh = (rule.plan(random_costs(seed), shuffle=True, window=window) for _ in range(2))
        rows_of(used, 1)
        every = rows_of(used, 2)
        some = np.unique(np.random.default_rng(seed).integers(0, len(used), 5))
        assert rows_of(fresh, 2, some) == [every[number] for number in some]


@pytest.mark.parametrize("rule", RULES, ids=str)
def test_epochs_differ_in_order_and_in_neighbours(rule):
    plan = rule.plan(np.random.default_rng(0).integers(5, 30, 400), shuffle=True, window=None)
    first, second = (rows_of(plan, key) for key in (1, 2))
    assert first != second
    again = {frozenset(row) for row in first} & {frozenset(row) for row in second}
    assert rule.batching == "pad" or len(again) < len(first) / 10


def test_packing_takes_no_more_rows_than_first_fit_decreasing():
    for seed in range(40):
        costs = random_costs(seed)
        plan = RowRule("pack", ROOM).plan(costs, shuffle=True, window=None)
        assert len(plan) <= first_fit_decreasing(costs) * 1.01 + 1
