import random

import numpy as np
import pytest

from tokenloom.core.arrays import Ragged
from tokenloom.core.trees import Tree, parted, shared_tokens
from tokenloom.display.trees import outline


def sequences(seed):
    """Few kinds of token, so that they fork, repeat and lie within each other. 256 sorts oddly."""
    rng = random.Random(seed)
    return [rng.choices([1, 2, 256], k=rng.randint(1, 6)) for _ in range(rng.randint(1, 12))]


def beginnings(rows):
    return {tuple(row[:end]) for row in rows for end in range(1, len(row) + 1)}


@pytest.mark.parametrize("seed", range(30))
def test_a_tree_has_one_token_for_each_distinct_beginning(seed):
    rows = sequences(seed)
    tree = Tree.of(Ragged.from_lists(rows))
    assert len(tree.ids) == len(beginnings(rows))
    ancestors = {}
    for number, row in enumerate(rows):
        path = tree.paths[number].tolist()
        assert (tree.ids[path].tolist(), tree.depths[path].tolist()) == (row, list(range(len(row))))
        ancestors |= {place: path[: depth + 1] for depth, place in enumerate(path)}

    lengths, keys = tree.runs()
    seen = [
        keys[run][: len(keys[run]) - back].tolist()
        for run, size in enumerate(lengths)
        for back in range(size)[::-1]
    ]
    assert seen == [ancestors[place] for place in range(len(tree.ids))]


@pytest.mark.parametrize("seed", range(30))
def test_parted_trees_fit_and_hold_every_row(seed):
    rows = sequences(seed)
    parts = list(parted(list(map(np.array, rows)), 8))
    assert sorted(row for members, _ in parts for row in members) == list(range(len(rows)))
    assert all(
        size == len(beginnings([rows[row] for row in members])) <= 8 for members, size in parts
    )
    assert (len(parts) == 1) == (len(beginnings(rows)) <= 8)


@pytest.mark.parametrize("seed", range(30))
def test_an_outline_spells_each_example_with_each_token_once(seed):
    rows = sequences(seed)
    arrays, spelled, drawn = list(map(np.array, rows)), [[] for _ in rows], 0
    for stretch in outline(arrays, arrays):
        drawn += len(stretch.example["input_ids"])
        for member in stretch.members:
            assert len(spelled[member]) == stretch.start
            spelled[member] += stretch.example["input_ids"].tolist()
    assert (spelled, drawn) == (rows, len(beginnings(rows)))


@pytest.mark.parametrize("seed", range(30))
def test_the_tokens_that_groups_share_are_counted_in_any_order(seed):
    groups = [sequences(seed + 100 * n)[: 1 + (seed + n) % 6] for n in range(5)]
    owners = np.repeat(np.arange(5), list(map(len, groups)))
    saved = sum(sum(map(len, rows)) - len(beginnings(rows)) for rows in groups)
    assert (
        shared_tokens(Ragged.from_lists([row for rows in groups for row in rows]), owners) == saved
    )
