"""Splitting a store of molecules so that each Murcko scaffold stays on one side."""

import numpy as np

from tokenloom.core.arrays import Array
from tokenloom.core.shuffling import scramble
from tokenloom.store.store import Store
from tokenloom.tasks.molecules import chemistry


def _whole_groups(groups: Array, fraction: float, key: int) -> Array:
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


def hold_out_scaffolds(store: Store, fraction: float, key: int) -> Array:
    if store.manifest.options["fragments"] == "scaffold":
        return _whole_groups(np.asarray(store.column("scaffold"), np.uint64), fraction, key)
    spellings = (each for chunk in store.column("smiles").chunks for each in chunk.to_pylist())
    keys = (chemistry.scaffold_key(each, chemistry.parse(each)) for each in spellings)
    return _whole_groups(np.fromiter(keys, np.uint64, len(store)), fraction, key)
