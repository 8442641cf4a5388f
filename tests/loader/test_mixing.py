import random

from tokenloom.loader.mixing import draw, whole_weights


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
