import random
import re
from itertools import pairwise

import pytest

from tokenloom.tokenizers.patterns import any_of, finder_of


@pytest.mark.parametrize("seed", range(40))
def test_the_longest_token_is_found_as_by_trying_each(seed):
    rng = random.Random(seed)
    words = ["".join(rng.choices("<|a.", k=rng.randint(1, 4))) for _ in range(60)]
    tokens, texts = words[: seed % 8], list(map("".join, pairwise(words)))
    plain = re.compile("|".join(map(re.escape, sorted(tokens, key=len)[::-1])) or "(?!)")
    assert list(map(any_of(tokens).findall, texts)) == list(map(plain.findall, texts))
    assert list(map(finder_of(tokens), texts)) == [bool(plain.search(text)) for text in texts]
