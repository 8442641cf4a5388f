"""Ids that go into a conversation as they are: a clip's slots, or text in another vocabulary.

A message holds a mark for each. In the rendered text, one special token stands in for the mark,
and once the whole is encoded, the ids take that token's place, and its label.
"""

from __future__ import annotations

import re
from dataclasses import dataclass, field

import numpy as np

from tokenloom.core.arrays import Array, Ragged, offsets_of
from tokenloom.tokenizers.nonces import nonce

_MARK = nonce() + "{}z"
_MARKS = re.compile(_MARK.format(r"(\d+)"))


@dataclass
class Insertions:
    """`token` is the special token that stands in."""

    token: str
    ids: list[Array] = field(default_factory=list)
    trainable: list[Array] = field(default_factory=list)

    def add(self, ids: Array, trainable: Array | None = None) -> str:
        """The mark to put in a message."""
        self.ids.append(ids)
        self.trainable.append(np.ones(len(ids), bool) if trainable is None else trainable)
        return _MARK.format(len(self.ids) - 1)

    def stand_in(self, text: str, spans: list[int]) -> tuple[str, list[int], dict[int, int]]:
        """The text with the token for each mark, its spans, and which such token is which mark."""
        found, spelled = list(_MARKS.finditer(text)), self.token
        moved = [at + sum(len(spelled) - len(m[0]) for m in found if m.end() <= at) for at in spans]
        which = {text.count(spelled, 0, m.start()) + n: int(m[1]) for n, m in enumerate(found)}
        return _MARKS.sub(lambda _: spelled, text), moved, which

    def fill(
        self, ids: Ragged, mask: Array, token: int, which: list[dict[int, int]]
    ) -> tuple[Ragged, Array, list[list[list[int]]]]:
        """The ids and mask with the insertions made, and each one's number and place in its row.

        The mask may hold weights.
        """
        places = [
            (row, ids.offsets[row] + np.flatnonzero(ids[row] == token)[nth], number)
            for row, own in enumerate(which)
            for nth, number in own.items()
        ]
        sizes = np.ones(len(ids.values), np.int64)
        for _, at, number in places:
            sizes[at] = len(self.ids[number])
        starts = offsets_of(sizes)
        filled, mask = (
            Ragged(np.repeat(ids.values, sizes), starts[ids.offsets]),
            np.repeat(mask, sizes),
        )
        made: list[list[list[int]]] = [[] for _ in which]
        for row, at, number in places:
            filled.values[starts[at] : starts[at + 1]] = self.ids[number]
            mask[starts[at] : starts[at + 1]] *= self.trainable[number]
            made[row].append([number, int(starts[at] - filled.offsets[row])])
        return filled, mask, made
