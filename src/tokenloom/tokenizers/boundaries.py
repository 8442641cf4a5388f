"""From spans of characters to spans of tokens, without offsets, which fast engines do not give.

Every token has a width, and the running total of widths says where each token ends. Where tokens
spell the text out, a character's index is already a place on that scale. Elsewhere the place is
found by encoding the text from the last special token up to the character.
"""

from bisect import bisect_left
from itertools import groupby
from operator import itemgetter

import numpy as np

from tokenloom.core.arrays import Array, Ragged, mask_of_spans, offsets_of
from tokenloom.tokenizers.base import Tokenizer


class Boundaries:
    """Finds characters of `texts` among their `ids`. Spans are given as `[start, stop, …]`."""

    def __init__(self, tokenizer: Tokenizer, texts: list[str], ids: Ragged) -> None:
        self._tokenizer, self._texts, self._ids = tokenizer, texts, ids
        # Summing in the widths' own type spares NumPy a conversion.
        small = len(ids.values) * tokenizer.widest < 2**31
        self._edges = edges = np.zeros(len(ids.values) + 1, np.int32 if small else np.int64)
        np.cumsum(tokenizer.widths.take(ids.values, mode="wrap"), out=edges[1:], dtype=edges.dtype)

        lengths = np.fromiter(map(len, texts), np.int64, len(texts))
        inserted = Ragged.from_lists(tokenizer.added_spaces(texts) or [()] * len(texts), np.int64)
        self._spelled = np.diff(edges[ids.offsets]) == lengths + inserted.lengths
        self._spelled[list(tokenizer.rewritten(texts))] = False
        # Every text's added spaces on one scale, so that they can be searched together.
        self._origins, self._inserted_before = offsets_of(lengths + 1), inserted.offsets
        self._inserted = inserted.values + np.repeat(self._origins[:-1], inserted.lengths)

    def tokens_at(self, rows: Array, positions: Array) -> Array:
        """The place in `ids.values` of the token that holds each position of a row's text."""
        return self._holding(self._places(rows, positions))

    def bounds(self, spans: Ragged) -> Array:
        """For each span, the start and stop in `ids.values` of the tokens that overlap it."""
        rows = np.repeat(np.arange(len(spans)), spans.lengths)
        bounds = self._holding(places := self._places(rows, spans.values))
        bounds[1::2] += self._edges[bounds[1::2]] < places[1::2]
        return bounds.clip(self._ids.offsets[rows], self._ids.offsets[rows + 1])

    def _holding(self, places: Array) -> Array:
        return np.searchsorted(self._edges, places.astype(self._edges.dtype), "right") - 1

    def _places(self, rows: Array, positions: Array) -> Array:
        places: Array = self._edges[self._ids.offsets[rows]] + positions
        if len(self._inserted):
            before = self._inserted.searchsorted(self._origins[rows] + positions)
            places += before - self._inserted_before[rows]
        if (unspelled := ~self._spelled[rows]).any():
            places[unspelled] = self._measure(rows[unspelled], positions[unspelled])
        return places

    def _measure(self, rows: Array, positions: Array) -> Array:
        tokenizer, ids = self._tokenizer, self._ids
        unknown = tokenizer.named.get("unk_token")
        # The unknown token stands for other text than its own, so it cannot be found by spelling.
        is_anchor = np.zeros(len(tokenizer.widths), bool)
        is_anchor[[each for token, each in tokenizer.special.items() if token != unknown]] = True

        stretches, firsts = [], []
        for row, own in groupby(zip(rows.tolist(), positions.tolist(), strict=True), itemgetter(0)):
            found = tokenizer.special_pattern.finditer(text := self._texts[row])
            characters = [match.start() for match in found if match[0] != unknown]
            tokens = np.flatnonzero(is_anchor[ids[row]]).tolist()
            if len(tokens) != len(characters):
                characters, tokens = [], []
            characters, tokens = [0, *characters], [0, *tokens]
            for _, position in own:
                anchor = max(bisect_left(characters, position) - 1, 0)
                if inside := tokenizer.special_pattern.match(text, characters[anchor]):
                    # Part of a special token would be encoded as text, with other widths.
                    position = position if position >= inside.end() else inside.start()
                stretches.append(text[characters[anchor] : position])
                firsts.append(ids.offsets[row] + tokens[anchor])
        encoded = tokenizer.encode(stretches)
        widths = Ragged(tokenizer.widths[encoded.values], encoded.offsets).sums()
        places: Array = self._edges[np.array(firsts, np.int64)] + widths
        return places


def token_bounds(tokenizer: Tokenizer, texts: list[str], ids: Ragged, spans: Ragged) -> Array:
    return Boundaries(tokenizer, texts, ids).bounds(spans)


def mask_within(bounds: Array, size: int, weights: list[float] | None = None) -> Array:
    """True within each span of tokens, or else its weight. Spans that overlap are made to meet."""
    bounds = np.maximum.accumulate(bounds)
    if weights is None:
        return mask_of_spans(bounds, size)
    of_runs = np.zeros(len(bounds) + 1)
    of_runs[1::2] = weights
    return np.repeat(of_runs, np.diff(bounds, prepend=0, append=size))
