"""Splitting examples that come in groups, which must stay on one side."""

import numpy as np
import pyarrow as pa

from tokenloom import chemistry
from tokenloom.arrays import Array
from tokenloom.shuffling import scramble


def whole_groups(groups: Array, fraction: float, key: int) -> Array:
    """Which examples to hold out, for as near to `fraction` of them as their groups allow.

    A group of over half that many is taken only if needed, so that no one dominates.
    """
    names, members, sizes = np.unique(groups, return_inverse=True, return_counts=True)
    room = fraction * len(groups)
    order = np.lexsort((scramble(names, key), sizes > room / 2))
    chosen = np.zeros(len(names), bool)
    for group, size in zip(order.tolist(), sizes[order].tolist(), strict=True):
        if size <= room + 0.5:
            chosen[group], room = True, room - size
    # One more may overshoot by less than is lacking.
    if len(left := np.flatnonzero(~chosen)) > 1:
        smallest = left[sizes[left].argmin()]
        chosen[smallest] = sizes[smallest] < 2 * room
    return chosen[members]


def scaffold_keys(smiles: pa.ChunkedArray) -> Array:
    keys = (
        chemistry.scaffold_key(each, chemistry.parse(each))
        for chunk in smiles.chunks
        for each in chunk.to_pylist()
    )
    return np.fromiter(keys, np.uint64, len(smiles))
