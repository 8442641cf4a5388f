"""Records made of a store's tokens, for when its source cannot be read again.

They lack whatever `max_length` cut off. A template's own text is told from the record's by its
place and by how often it comes.
"""

from __future__ import annotations

from collections import Counter
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from itertools import chain, islice, pairwise

import numpy as np
from xxhash import xxh3_64_intdigest

from tokenloom.core.arrays import Array
from tokenloom.core.examples import Examples, ragged_of
from tokenloom.core.records import Record, hash_of
from tokenloom.store.store import Store
from tokenloom.tokenizers.base import Tokenizer

_SAMPLED = 1000
_COMMON_SHARE, _COMMON_COUNT = 0.25, 10
_TELLING_ROLES = "labels", "weights", "side"


class DecodedRecord(Record):
    said: list[str]
    preamble: str
    stored_hash: int
    digest: int
    """Of its examples, since one hash may serve several records of one prompt."""

    def passages(self) -> list[str]:
        return self.said

    def setting(self) -> str:
        return self.preamble

    def hash(self) -> int:
        return self.stored_hash

    def particulars(self) -> int:
        return self.digest


@dataclass(frozen=True)
class Decoding:
    """
    Attributes:
        has_words: If not, each token is taken for a word.
        has_template: Whether a template has added to the unlabelled text.
        turn_opening: What comes before its first place is the system prompt and the tools.
        boilerplate: The unlabelled lines that many records have.
        labels: The field that has the ids of a second text.
    """

    has_words: bool = True
    has_template: bool = False
    turn_opening: str = ""
    boilerplate: tuple[str, ...] = ()
    labels: str | None = None

    @classmethod
    def of(cls, store: Store) -> Decoding:
        spec, schema = store.spec, store.schema
        if not store.manifest.template:
            field = None if store.label_names else schema.decoder_labels
            labels = field.name if field else None
            return cls(spec.words_in is not None, labels=labels)
        opening = spec.turn_opening(store.tokenizer, store.manifest) if spec.turn_opening else ""
        bare = cls(spec.words_in is not None, True, opening)
        return cls(bare.has_words, True, opening, bare._common_lines(store.whole))

    def records(
        self, tokenizer: Tokenizer, examples: Examples, groups: Array, hashes: Array
    ) -> list[Record]:
        """`groups` are the offsets of the records' examples. `hashes` has one for each record."""
        second = ragged_of(examples.columns[self.labels]) if self.labels else None
        digests = list(_digests(examples))
        records: list[Record] = []
        for (first, stop), own in zip(pairwise(groups.tolist()), hashes.tolist(), strict=True):
            rows = [self._read(tokenizer, examples, row) for row in range(first, stop)]
            said = [self._cleaned(*each) for _, stretches in rows for each in stretches]
            if second is not None:
                said += [_text(tokenizer, second[row]) for row in range(first, stop)]
            records.append(DecodedRecord(said, rows[0][0], own, hash_of(digests[first:stop])))
        return records

    def _read(
        self, tokenizer: Tokenizer, examples: Examples, row: int
    ) -> tuple[str, list[tuple[str, bool]]]:
        """An example's preamble, and each stretch of the rest with whether it is labelled."""
        ids, mask = examples.ids[row], examples.masks[row]
        if not self.has_words:
            return "", [(" ".join(map(str, ids.tolist())), True)]
        if not self.has_template:
            return "", [(_text(tokenizer, ids), True)]
        edges = [0, *(np.flatnonzero(mask[1:] != mask[:-1]) + 1).tolist(), len(ids)]
        texts = [tokenizer.decode(ids[start:stop]) for start, stop in pairwise(edges)]
        preamble = ""
        if self.turn_opening and self.turn_opening in texts[0]:
            preamble, _, texts[0] = texts[0].partition(self.turn_opening)
        plain = (tokenizer.special_pattern.sub("\n", text) for text in (preamble, *texts))
        return next(plain).strip(), list(zip(plain, mask[edges[:-1]].tolist(), strict=True))

    def _cleaned(self, text: str, is_labelled: bool) -> str:
        if is_labelled:
            return text
        return "\n".join(line for line in text.split("\n") if line not in self.boilerplate)

    def _common_lines(self, store: Store) -> tuple[str, ...]:
        rows = ((examples, row) for examples in store.by_shard() for row in range(len(examples)))
        counts, seen = Counter[str](), 0
        for examples, row in islice(rows, _SAMPLED):
            _, stretches = self._read(store.tokenizer, examples, row)
            unlabelled = (text.split("\n") for text, is_labelled in stretches if not is_labelled)
            counts.update(set(chain.from_iterable(unlabelled)))
            seen += 1
        least = max(_COMMON_SHARE * seen, _COMMON_COUNT)
        return tuple(sorted(line for line, count in counts.items() if count >= least))


def _text(tokenizer: Tokenizer, ids: Array) -> str:
    return tokenizer.special_pattern.sub("\n", tokenizer.decode(ids))


def _digests(examples: Examples) -> Iterator[int]:
    """Of each example's ids and labels, and of any media."""
    telling: Sequence[list[object]] = [
        examples.columns[field.name].to_pylist()
        for field in examples.schema
        if field.role in _TELLING_ROLES or field.level == "span"
    ]
    masks = examples.masks
    for row in range(len(examples)):
        tokens = xxh3_64_intdigest(examples.ids[row].tobytes() + masks[row].tobytes())
        yield hash_of([tokens, *(column[row] for column in telling)])
