"""What some records say, in the forms that duplicates and overlap are found from."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property
from itertools import chain

import numpy as np

from tokenloom.core.arrays import Array, Ragged, offsets_of
from tokenloom.core.records import Record
from tokenloom.curation.words import words_of


@dataclass(frozen=True)
class Texts:
    """The records of one shard, each at one of `places`. Each form is made when first asked for."""

    records: Sequence[Record]
    places: Array

    @property
    def by_text(self) -> Ragged:
        """The words of each text of each record."""
        return self._words[0]

    @property
    def by_record(self) -> Ragged:
        return Ragged(self.by_text.values, self.by_text.offsets[self._words[1]])

    def record_of(self, texts: Array) -> Array:
        """For rows of `by_text`."""
        return self._words[1].searchsorted(texts, "right") - 1

    @cached_property
    def settings(self) -> tuple[Ragged, Array]:
        """The words of each distinct setting, and the number of each record's. 0 is for none."""
        numbers = {"": 0}
        own = [numbers.setdefault(record.setting(), len(numbers)) for record in self.records]
        return words_of(list(numbers)), np.array(own, np.int64)

    @cached_property
    def _words(self) -> tuple[Ragged, Array]:
        texts = [record.passages() for record in self.records]
        return words_of(list(chain.from_iterable(texts))), offsets_of(list(map(len, texts)))
