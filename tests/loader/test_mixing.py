import random
from fractions import Fraction

import numpy as np

from tokenloom.loader.mixing import draw, drawn_after, whole_weights


def plain_draw(weights, count):
    """The quota method, as it is defined."""
    given, chosen = [0] * len(weights), []
    for row in range(1, count + 1):
        allowed = (n for n, w in enumerate(weights) if given[n] * sum(weights) < w * row)
        chosen.append(min(allowed, key=lambda n: Fraction(given[n] + 1, weights[n])))
        given[chosen[-1]] += 1
    return chosen


def some_weights():
    """Small and large, with zeros and ties, and with near ties that floats cannot tell apart."""
    rng = random.Random(0)
    yield whole_weights([1 / 3, 1 / 7, 1 / 7, 2 / 3])
    yield 1, 5000, 3000
    for count in range(1, 12):
        yield 1, *rng.choices([0, 1, 2, 3, 40], k=count)
        yield whole_weights([rng.random() ** 4 for _ in range(count)])


def test_rows_drawn_in_any_lots_are_those_of_the_quota_method():
    rng = random.Random(0)
    for weights in some_weights():
        chosen = []
        while len(chosen) < 300:
            drawn = [chosen.count(source) for source in range(len(weights))]
            chosen += draw(weights, drawn, rng.choice([1, 2, 17, 100])).tolist()
        assert chosen == plain_draw(weights, len(chosen))


def test_the_counts_at_any_row_are_found_without_the_rows_before():
    for weights in some_weights():
        chosen = plain_draw(weights, 300)
        for rows in range(0, 300, 7):
            expected = np.bincount(chosen[:rows], minlength=len(weights))
            assert list(drawn_after(weights, rows)) == expected.tolist()
    assert drawn_after((1, 2, 4), 7 * 10**15 + 1) == (10**15, 2 * 10**15, 4 * 10**15 + 1)


def test_every_source_stays_within_one_row_of_its_share():
    rng = random.Random(0)
    for weights in [
        (20, *[1] * 20),
        *([rng.randint(0, 99), *rng.choices(range(1, 99), k=n)] for n in range(9)),
    ]:
        counts = [0] * len(weights)
        for row, source in enumerate(draw(weights, counts, 600), 1):
            counts[source] += 1
            assert all(
                abs(n - row * w / sum(weights)) < 1 for n, w in zip(counts, weights, strict=True)
            )


def test_weights_in_the_same_ratio_mix_alike():
    assert (
        whole_weights([0.1, 0.3])
        == whole_weights([25, 75])
        == whole_weights([1e-7, 3e-7])
        == (1, 3)
    )
