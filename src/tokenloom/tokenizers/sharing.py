"""Encoding texts that begin as an earlier one does, without encoding that beginning again.

    <user>Hi<end><assistant><think></think>Hello<end>
    <user>Hi<end><assistant>Hello<end><user>Bye<end><assistant><think></think>Ciao<end>
                 ^ the cut

The ids before a special token do not depend on what follows it. So the second text is cut there,
only its tail is encoded, and the ids before the cut are copied from the first.
"""

from __future__ import annotations

from collections.abc import Sequence

import numpy as np

from tokenloom.core.arrays import Array, Ragged, mask_of_spans
from tokenloom.core.trees import shared_text
from tokenloom.tokenizers.base import Tokenizer
from tokenloom.tokenizers.boundaries import Boundaries
from tokenloom.tokenizers.patterns import any_of


class SharingEncoder:
    def __init__(self, tokenizer: Tokenizer) -> None:
        self._tokenizer = tokenizer
        self._anchor_at = any_of(tokenizer.anchors).match
        self._openers = sorted({token[0] for token in tokenizer.anchors})

    def encode(
        self, texts: list[str], spans: Sequence[Sequence[int]], groups: Sequence[int]
    ) -> tuple[Ragged, Array]:
        """The ids, and the bounds among them of each text's spans, given as `[start, stop, …]`.

        A text may share its beginning with those before it that are in the same group.
        """
        tails, cuts, children, parents = self._tails(texts, spans, groups)
        ids = self._tokenizer.encode(tails)
        boundaries = Boundaries(self._tokenizer, tails, ids)
        edges = Ragged.from_lists(spans, np.int64)
        if not children:
            return ids, boundaries.bounds(edges)

        starts, of_parents = np.array(cuts), np.array(parents)
        bounds = boundaries.bounds(
            Ragged(edges.values - np.repeat(starts, edges.lengths), edges.offsets)
        )
        in_parents = boundaries.tokens_at(of_parents, starts[children] - starts[of_parents])
        whole = _with_beginnings(ids, children, parents, in_parents - ids.offsets[of_parents])
        return whole, bounds + np.repeat(whole.offsets[1:] - ids.offsets[1:], edges.lengths)

    def _tails(
        self, texts: list[str], spans: Sequence[Sequence[int]], groups: Sequence[int]
    ) -> tuple[list[str], list[int], list[int], list[int]]:
        """Each text's tail and cut; then the texts that are cut, and whose tail holds each cut."""
        tails, cuts = texts.copy(), [0] * len(texts)
        children, parents = [], []
        followers: list[int] = (np.flatnonzero(np.diff(groups) == 0) + 1).tolist()
        for row in followers:
            text, before = texts[row], texts[row - 1]
            end = min(len(before), len(text), *spans[row][:1])  # No span may be cut off.
            # Most texts part within the earlier one's last reply, or just after it.
            for limit in (end, *spans[row - 1][-2:-1], None):
                within = shared_text(before[:end], text) if limit is None else min(limit, end)
                cut = self._last_anchor(before, within)
                if self._anchor_at(text, cut) and text.startswith(before[:cut]):
                    break
            else:
                cut = 0
            if cut:
                parent = row - 1
                while cuts[parent] > cut:
                    parent -= 1
                tails[row], cuts[row] = text[cut:], cut
                children.append(row)
                parents.append(parent)
        return tails, cuts, children, parents

    def _last_anchor(self, text: str, end: int) -> int:
        """Where the last anchor that ends by `end` starts, or 0."""
        last = 0
        for opener in self._openers:
            at = end
            while (at := text.rfind(opener, last, at)) >= 0:
                if self._anchor_at(text, at, end):
                    last = at
                    break
        return last


def _with_beginnings(tails: Ragged, children: list[int], parents: list[int], own: Array) -> Ragged:
    """Each child begins with all that its parent has copied, and `own` of its parent's tail."""
    values = tails.values
    copies = list(zip(children, parents, own.tolist(), strict=True))
    copied = [0] * len(tails)
    for child, parent, count in copies:
        copied[child] = copied[parent] + count
    whole = Ragged.from_lengths(
        np.empty(len(values) + sum(copied), values.dtype), tails.lengths + copied
    )
    starts = whole.offsets.tolist()
    is_own = mask_of_spans(
        np.stack([whole.starts + copied, whole.offsets[1:]], 1).ravel(), starts[-1]
    )
    (out := whole.values)[is_own] = values
    for child, parent, _ in copies:
        to, source, size = starts[child], starts[parent], copied[child]
        out[to : to + size] = out[source : source + size]
    return whole
