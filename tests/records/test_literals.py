import random

import numpy as np
import pytest

from tokenloom.core.errors import BadRecord
from tokenloom.records.fields import embedded

pytestmark = pytest.mark.once
_LETTERS = "ab '\"\\\n\t,:[]{}()\0é\u200b😀/"


def random_value(draw, depth=0):
    kind = draw.randrange(7 if depth < 3 else 5) if depth else draw.choice([5, 6])
    text = "".join(draw.choices(_LETTERS, k=draw.randrange(6)))
    if kind < 5:
        return [text, draw.randint(-9, 9), draw.uniform(-1, 1) * 1e-7, None, kind > 3][kind]
    items = [random_value(draw, depth + 1) for _ in range(draw.randrange(4))]
    return items if kind == 5 else {f"{text}{n}": item for n, item in enumerate(items)}


def test_what_python_prints_reads_back():
    draw = random.Random(0)
    for value in (random_value(draw) for _ in range(500)):
        assert embedded(repr(value), "it") == value


@pytest.mark.parametrize(
    "values",
    [["O", "B-LOC", "it's", ""] * 30, list(range(-5, 60)), [1.0, 0.5, -2.0], [True, False]],
)
def test_what_numpy_prints_reads_back(values):
    array = np.array(values)
    for printed in str(array), repr(array), str(list(array)), str(array.astype(object)):
        assert embedded(printed, "it") == values


def test_arrays_within_objects_and_tuples_are_lists():
    turns = np.array([{"calls": np.array([{"x": None}]), "n": float("nan")}, {"span": (1,)}])
    assert embedded(str(turns), "it") == [{"calls": [{"x": None}], "n": None}, {"span": [1]}]


@pytest.mark.parametrize(
    "cell",
    ["['a'", "['a')", "{'a', 'b'}", "{'a': 1 'b': 2}", "[b'a']", "[f(1)]", "['\\x']", "'a'", "[]]"],
)
def test_anything_else_is_refused(cell):
    with pytest.raises(BadRecord, match="not JSON"):
        embedded(cell, "it")


@pytest.mark.parametrize(
    "broken", ['{"a": [10 500]}', '["he said "5" ok"]', "[1, 2 3]", "[(5)]", '["\\"x\\"']
)
def test_broken_json_is_not_mended(broken):
    with pytest.raises(BadRecord, match="not JSON"):
        embedded(broken, "it")


def test_an_array_that_was_printed_without_its_middle_is_refused_as_such():
    with pytest.raises(BadRecord, match="left out its middle"):
        embedded(str(np.arange(5000)), "it")
