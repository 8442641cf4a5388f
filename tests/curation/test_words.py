import random

import pytest

from tests.support.wording import words
from tokenloom.curation.words import Runs, words_of

pytestmark = pytest.mark.once


def numbered(rows):
    """Each item as the number of its first equal, so that any two hashings can be compared."""
    numbers = {}
    return [[numbers.setdefault(each, len(numbers)) for each in row] for row in rows]


def hashed(texts):
    found = words_of(texts)
    return [found[row].tolist() for row in range(len(texts))]


def test_equal_words_and_only_those_have_equal_hashes():
    rng = random.Random(0)
    sizes = [*rng.choices([0, 1, 2, 9, 300], k=2000), 200_000, 65_535, 65_537, 0]
    texts = ["".join(rng.choices("abAßﬁÉé1_ \n,.!\0😀\ud800", k=size)) for size in sizes]
    assert numbered(hashed(texts)) == numbered(map(words, texts))


@pytest.mark.parametrize(
    ("one", "other"),
    [
        ("Café, s'il vous plaît!", "CAFE\u0301  s’il vous-plai\u0302t"),
        ("我有２个apple。", "我 有 2 个 apple"),
        ("ok ❤️", "ok"),
        ("नमस्ते, दुनिया", "नमस्ते दुनिया"),
    ],
)
def test_spelling_that_does_not_count(one, other):
    first, second = hashed([one, other])
    assert first == second
    assert len(first) == len(other.replace("’", " ").replace("-", " ").split())


def test_a_word_longer_than_a_block_is_no_trouble():
    one, same, other = hashed(["a" * 200_000, "A" * 200_000, "a" * 199_999 + "b"])
    assert one == same != other


def test_a_run_has_one_hash_wherever_it_lies():
    text = " ".join(random.Random(0).choices("abc", k=200_000))
    own, found = words(text), Runs(words_of([text]).values).of_length(5).tolist()
    assert numbered([found]) == numbered([[tuple(own[n : n + 5]) for n in range(len(own) - 4)]])
