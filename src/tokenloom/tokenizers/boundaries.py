"""From spans of characters to spans of tokens, without offsets, which fast engines do not give.

Every token has a width, and the running total of widths says where each token ends. Where tokens
spell the text out, a character's index is already a place on that scale. Elsewhere the place is
found by encoding the text from the last special token up to the character.
"""

from bisect import bisect_left

import numpy as np

from tokenloom.core.arrays import Array, Ragged, mask_of_spans
from tokenloom.tokenizers.base import Tokenizer


def mask_tokens(tokenizer: Tokenizer, texts: list[str], ids: Ragged, spans: Ragged) -> Array:
    """Whether each token overlaps one of its text's spans, given as `[start, stop, …]`."""
    bounds = token_bounds(tokenizer, texts, ids, spans)
    return mask_of_spans(np.maximum.accumulate(bounds), len(ids.values))


def weigh_tokens(
    tokenizer: Tokenizer, texts: list[str], ids: Ragged, spans: Ragged, weights: list[float]
) -> Array:
    """The same, with each span's weight in place of True."""
    bounds = np.maximum.accumulate(token_bounds(tokenizer, texts, ids, spans))
    of_runs = np.zeros(len(bounds) + 1)
    of_runs[1::2] = weights
    return np.repeat(of_runs, np.diff(bounds, prepend=0, append=len(ids.values)))


def token_bounds(tokenizer: Tokenizer, texts: list[str], ids: Ragged, spans: Ragged) -> Array:
    """For each span, the start and stop in `ids.values` of the tokens that overlap it."""
    # Summing in the widths' own type spares NumPy a conversion.
    small = len(ids.values) * int(tokenizer.widths.max()) < 2**31
    edges = np.zeros(len(ids.values) + 1, np.int32 if small else np.int64)
    np.cumsum(tokenizer.widths.take(ids.values, mode="wrap"), out=edges[1:], dtype=edges.dtype)
    origins = edges[ids.offsets]
    places = np.repeat(origins[:-1], spans.lengths) + spans.values

    spelled = np.diff(origins) == [len(text) for text in texts]
    spelled &= np.fromiter(map(tokenizer.keeps_characters, texts), bool, len(texts))
    if not spelled.all():
        rows = np.flatnonzero(~spelled).tolist()
        places[np.repeat(~spelled, spans.lengths)] = _measure(
            tokenizer, texts, ids, spans, rows, edges
        )

    bounds = np.searchsorted(edges, places.astype(edges.dtype), "right") - 1
    bounds[1::2] += edges[bounds[1::2]] < places[1::2]
    owners = np.repeat(np.arange(len(ids)), spans.lengths)
    return bounds.clip(ids.offsets[owners], ids.offsets[owners + 1])


def _measure(
    tokenizer: Tokenizer,
    texts: list[str],
    ids: Ragged,
    spans: Ragged,
    rows: list[int],
    edges: Array,
) -> Array:
    unknown = tokenizer.named.get("unk_token")
    # The unknown token stands for other text than its own, so it cannot be found by spelling.
    anchors = {token: number for token, number in tokenizer.special.items() if token != unknown}
    is_anchor = np.zeros(len(tokenizer.widths), bool)
    is_anchor[list(anchors.values())] = True

    stretches, firsts = [], []
    for row in rows:
        text, found = texts[row], list(tokenizer.special_pattern.finditer(texts[row]))
        characters = [match.start() for match in found if match[0] != unknown]
        tokens = np.flatnonzero(is_anchor[ids[row]]).tolist()
        if len(tokens) != len(characters):
            characters, tokens = [], []
        characters, tokens = [0, *characters], [0, *tokens]
        for position in spans[row].tolist():
            anchor = max(bisect_left(characters, position) - 1, 0)
            if (inside := tokenizer.special_pattern.match(text, characters[anchor])) is not None:
                # Part of a special token would be encoded as text, with other widths.
                position = position if position >= inside.end() else inside.start()
            stretches.append(text[characters[anchor] : position])
            firsts.append(ids.offsets[row] + tokens[anchor])
    encoded = tokenizer.encode(stretches)
    widths = Ragged(tokenizer.widths[encoded.values], encoded.offsets).sums()
    places: Array = edges[np.array(firsts, np.int64)] + widths
    return places
