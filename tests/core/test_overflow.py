import numpy as np
import pytest

from tokenloom.core.overflow import fit


def pieces_of(rule, masks, limit):
    lengths, targets = (np.array(list(map(count, masks))) for count in (len, sum))
    pieces = fit(rule, lengths, targets, limit, masks.__getitem__)
    columns = *pieces.locate(np.arange(len(pieces))), pieces.lengths, pieces.targets
    return list(zip(*(column.tolist() for column in columns), strict=True))


def random_masks(seed):
    rng = np.random.default_rng(seed)
    share = rng.choice([0.5, 1])
    return [np.append(False, rng.random(size) < share) for size in rng.integers(1, 30, 20)]


@pytest.mark.parametrize("limit", [2, 3, 9, 40])
def test_splitting_serves_each_label_once_after_the_token_before_it(limit):
    for seed in range(10):
        masks, served = random_masks(seed), []
        for example, start, length, targets in pieces_of("split", masks, limit):
            own = [(example, at) for at in range(start + 1, start + length) if masks[example][at]]
            assert length <= limit
            assert targets == len(own)
            served += own
        assert served == [(n, at) for n, mask in enumerate(masks) for at in np.flatnonzero(mask)]


@pytest.mark.parametrize("limit", [2, 3, 9, 40])
def test_a_conversation_ends_after_its_last_whole_reply(limit):
    for seed in range(10):
        masks, expected = random_masks(seed), []
        for number, mask in enumerate(masks):
            ends = [end for end in range(1, min(limit + 1, len(mask))) if mask[end - 1] > mask[end]]
            end = len(mask) if len(mask) <= limit else max(ends, default=0)
            expected += [(number, 0, end, mask[:end].sum())] * (end > 0)
        assert pieces_of("replies", masks, limit) == expected
