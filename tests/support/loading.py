"""Running a loader on several ranks, and reading the global sequence of rows from them."""

import numpy as np

from tokenloom import Loader

SIZES = [(1, 1, 1), (3, 1, 1), (1, 4, 1), (2, 3, 2)]
"""Each is a batch size, a world size and a count of accumulated batches."""


def ranks(stores, options, sizes):
    batch_size, world_size, accumulate = sizes
    batch_size = 1 if "max_tokens" in options else batch_size
    sized = {"batch_size": batch_size, "world_size": world_size, "accumulate": accumulate}
    return [Loader(stores, **options, **sized, rank=rank) for rank in range(world_size)]


def rows(batch, options):
    """The batch's rows as ids, without filler. Under "bucket" the whole batch counts as one."""
    found = [tuple(np.trim_zeros(row, "b").tolist()) for row in batch["input_ids"] if row.any()]
    return [tuple(found)] if "max_tokens" in options and found else found


def forever(loader):
    while True:
        yield from loader


def take(loaders, options, count):
    """At least `count` rows of the global sequence."""
    found, steps = [], zip(*map(forever, loaders), strict=True)
    while len(found) < count:
        found += [row for batch in next(steps) for row in rows(batch, options)]
    return found
