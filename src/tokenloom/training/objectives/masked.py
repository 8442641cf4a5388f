"""BERT's masked language modelling, over a store of plain documents."""

from __future__ import annotations

import dataclasses
from collections.abc import Callable, Sequence
from dataclasses import dataclass, field
from numbers import Real
from typing import Any

import numpy as np

from tokenloom.core.arrays import Array, Ragged, ranges
from tokenloom.core.errors import UsageError, quote
from tokenloom.core.examples import IGNORE, Segments
from tokenloom.core.framing import frame
from tokenloom.core.overflow import Pieces
from tokenloom.core.shuffling import scramble
from tokenloom.store.store import Store
from tokenloom.training.objectives.tokens import TokenClasses

_MASKED, _REPLACED = 0.8, 0.1


@dataclass(frozen=True)
class _Vocabulary:
    size: int
    mask: int
    special: list[int]
    """In order."""
    before: list[int]
    after: list[int]

    def ordinary(self, draws: Array) -> Array:
        """For each draw from 0 to 1, a token that is not special."""
        ranks = (draws * (self.size - len(self.special))).astype(np.int64)
        skipped = np.searchsorted(self.special - np.arange(len(self.special)), ranks, "right")
        return ranks + skipped


@dataclass(frozen=True)
class MaskedLM(TokenClasses):
    """Predict `rate` of each piece's tokens, and at least one, but never a special token.

    Of those, 80% become the mask token, 10% a random token, and 10% stay. They are drawn anew each
    epoch, from the seed and the example alone. A long document is cut into even pieces, each with
    the tokenizer's own tokens around it.

    Args:
        rate: The share of tokens to predict.

    Examples:
        >>> tokenloom.Loader("web.store", seq_len=512, batch_size=32, objective=MaskedLM(rate=0.15))
    """

    name = "masked-lm"

    rate: float = 0.15
    _vocabulary: Any = field(default=None, repr=False, compare=False, kw_only=True)

    def __post_init__(self) -> None:
        if not isinstance(self.rate, Real) or not 0 < self.rate <= 1:
            raise UsageError(
                f"rate is a share of the tokens, above 0 and at most 1, not {quote(self.rate)}."
            )
        object.__setattr__(self, "rate", float(self.rate))  # A state knows it by its `repr`.

    def for_stores(self, stores: Sequence[Store]) -> MaskedLM:
        for store in stores:
            if store.manifest.fit != "split" or store.schema.at("token"):
                raise UsageError(
                    f"MaskedLM needs plain documents, which {store.name} does not hold."
                )
        tokenizer = stores[0].tokenizer
        if (mask := tokenizer.mask_id) is None:
            raise UsageError(
                f"MaskedLM needs a mask token, which {tokenizer.name} lacks. "
                "Build the store with the tokenizer of the encoder that is to be trained."
            )
        before, after = tokenizer.frame
        special = sorted(
            {*tokenizer.special.values(), *tokenizer.unknown_ids, *before, *after, mask}
        )
        vocabulary = _Vocabulary(len(tokenizer.pieces), mask, special, before, after)
        return dataclasses.replace(self, _vocabulary=vocabulary)

    def fit(self, store: Store, limit: int) -> Pieces:
        """The pieces are of the bare text. `relabel` frames them."""
        if (room := limit - self._framing) < 1:
            raise UsageError(f"A row of {limit} tokens has no room beside the tokenizer's own.")
        # A document ends in its stop token. If the build cut it, each later part repeats a token.
        starts, stops = np.ones(len(store), np.int64), store.lengths.astype(np.int64)
        groups = store.group_offsets
        starts[groups[:-1]] = len(self._vocabulary.before)
        stops[groups[1:] - 1] -= 1
        lengths = (stops - starts).clip(0)
        counts = -(-lengths // room)
        examples, places = np.repeat(np.arange(len(store)), counts), ranges(0, counts)
        first, last = (lengths[examples] * at // counts[examples] for at in (places, places + 1))
        sizes = (last - first).astype(np.uint32)
        return Pieces(sizes, sizes, examples, (starts[examples] + first).astype(np.uint32))

    def sizes(self, pieces: Pieces) -> Array:
        return pieces.lengths + self._framing

    def count_targets(self, stored: Array, read: Callable[[], Segments]) -> Array:
        ids = read().ids
        return self._counts(ids, self._eligible(ids))

    def relabel(self, segments: Segments, keys: Callable[[], Array]) -> Segments:
        own, ids = (
            self._vocabulary,
            frame(segments.ids, self._vocabulary.before, self._vocabulary.after),
        )
        eligible, places = self._eligible(ids), ranges(0, ids.lengths)
        # The ids tell apart the parts of one document, whose keys may be equal.
        bits = scramble(
            places + (ids.values.astype(np.int64) << 32), np.repeat(keys(), ids.lengths)
        )
        order = np.lexsort((bits, ~eligible, np.repeat(np.arange(len(ids)), ids.lengths)))
        chosen = order[places < np.repeat(self._counts(ids, eligible), ids.lengths)]

        labels, values = np.full_like(ids.values, IGNORE), ids.values.copy()
        labels[chosen] = values[chosen]
        fate, other = ((scramble(bits[chosen], n) >> np.uint64(11)) / 2**53 for n in (1, 2))
        values[chosen] = np.select(
            [fate < _MASKED, fate < _MASKED + _REPLACED],
            [own.mask, own.ordinary(other)],
            values[chosen],
        )
        return Segments(Ragged(values, ids.offsets), {"labels": labels}, segments.apart)

    @property
    def _framing(self) -> int:
        return len(self._vocabulary.before) + len(self._vocabulary.after)

    def _eligible(self, ids: Ragged) -> Array:
        return ~np.isin(ids.values, self._vocabulary.special)

    def _counts(self, ids: Ragged, eligible: Array) -> Array:
        """A fixed count, and not a coin for each token, so that `step_targets` needs no draw."""
        counts = Ragged(eligible, ids.offsets).sums()
        wanted: Array = np.rint(counts * self.rate).astype(np.int64).clip(1, None)
        return np.minimum(wanted, counts)
