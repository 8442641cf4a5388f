"""Texts as hashes of their words, whatever their case, spacing and punctuation.

A word is a run of letters, digits and marks, after NFKC and case folding. Chinese and Japanese have
no spaces, so there each character is one.
"""

from __future__ import annotations

import sys
import unicodedata
from collections.abc import Iterator, Sequence
from functools import cache

import numpy as np

from tokenloom.core.arrays import Array, Ragged
from tokenloom.core.shuffling import scramble

# So many characters, and the arrays made of them, stay in the processor's cache.
_BLOCK = 1 << 16
_BASE = 0x9E3779B97F4A7C15
_SEPARATOR, _LETTER, _WORD_ALONE, _NOT_YET_KNOWN = range(4)
_UNSPACED = "CJK ", "HIRAGANA", "KATAKANA"
_KINDS = np.full(sys.maxunicode + 1, _NOT_YET_KNOWN, np.uint8)


def words_of(texts: Sequence[str]) -> Ragged:
    """A row for each text, with 64 bits for each of its words."""
    hashes, counts = [np.empty(0, np.uint64)], np.zeros(len(texts), np.int64)
    for owners, pieces in _blocks(texts):
        own, starts = _hashed(" ".join(pieces))
        ends = np.cumsum([len(piece) + 1 for piece in pieces])
        counts[owners] += np.diff(starts.searchsorted(ends), prepend=0)
        hashes.append(own)
    return Ragged.from_lengths(np.concatenate(hashes), counts)


class Runs:
    """Hashes of consecutive words, each found from two sums, however long it is."""

    def __init__(self, words: Array) -> None:
        up, self._down = _powers(len(words))
        self._sums = np.zeros(len(words) + 1, np.uint64)
        np.cumsum(words * up, out=self._sums[1:])

    def of_length(self, length: int) -> Array:
        """One for each word that has enough after it."""
        count = max(len(self._sums) - length, 0)
        hashes: Array = self._sums[length:] - self._sums[:count]
        hashes *= self._down[:count]
        return hashes

    def at(self, starts: Array, lengths: Array) -> Array:
        hashes: Array = (self._sums[starts + lengths] - self._sums[starts]) * self._down[starts]
        return hashes


def stretches_of(rows: Ragged, size: int) -> Iterator[tuple[int, Ragged]]:
    """Whole rows, about `size` values at a time, with the number of the first."""
    firsts = np.flatnonzero(np.diff(rows.starts // size, prepend=-1)).tolist()
    for first, stop in zip(firsts, [*firsts[1:], len(rows)], strict=False):
        offsets = rows.offsets[first : stop + 1]
        yield first, Ragged(rows.values[offsets[0] : offsets[-1]], offsets - offsets[0])


def _blocks(texts: Sequence[str]) -> Iterator[tuple[list[int], list[str]]]:
    """Pieces of the folded texts, with the number of each one's text."""
    owners: list[int] = []
    pieces: list[str] = []
    size = 0
    for number, text in enumerate(texts):
        folded = unicodedata.normalize("NFKC", text).casefold()
        for piece in _cut(folded) if len(folded) > _BLOCK else (folded,):
            if pieces and (size + len(piece) > _BLOCK or owners[-1] == number):
                yield owners, pieces
                owners, pieces, size = [], [], 0
            owners.append(number)
            pieces.append(piece)
            size += len(piece) + 1
    if pieces:
        yield owners, pieces


def _cut(text: str) -> Iterator[str]:
    """Between words, unless one is as long as a block."""
    start = 0
    while len(text) - start > _BLOCK:
        breaks = np.flatnonzero(_kinds(_codes(text[start + 1 : start + _BLOCK])) != _LETTER)
        stop = start + 1 + int(breaks[-1]) if len(breaks) else start + _BLOCK
        yield text[start:stop]
        start = stop
    yield text[start:]


def _hashed(text: str) -> tuple[Array, Array]:
    """Each word's hash, and the place of its first character."""
    codes = _codes(text)
    kinds = _kinds(codes)
    in_word, is_letter = kinds != _SEPARATOR, kinds == _LETTER
    opens = in_word.copy()
    opens[1:] &= ~(is_letter[1:] & is_letter[:-1])
    starts = np.flatnonzero(opens)
    up, down = _powers(len(codes))
    totals = np.zeros(len(codes) + 1, np.uint64)
    np.multiply(codes * in_word, up, out=totals[1:]).cumsum(out=totals[1:])
    sums = np.diff(totals.take(np.append(starts, len(codes))))
    return scramble(sums * down.take(starts), 0), starts


def _codes(text: str) -> Array:
    return np.frombuffer(text.encode("utf-32-le", "surrogatepass"), "<u4")


def _kinds(codes: Array) -> Array:
    kinds: Array = _KINDS.take(codes)
    if kinds.max(initial=0) < _NOT_YET_KNOWN:
        return kinds
    for code in np.unique(codes[kinds == _NOT_YET_KNOWN]).tolist():
        _KINDS[code] = _kind_of(chr(code))
    return _kinds(codes)


def _kind_of(character: str) -> int:
    if unicodedata.category(character)[0] not in "LNM":
        return _SEPARATOR
    name = unicodedata.name(character, "")
    if name.startswith("VARIATION SELECTOR"):  # A mark, but one that follows emoji.
        return _SEPARATOR
    return _WORD_ALONE if name.startswith(_UNSPACED) else _LETTER


def _powers(count: int) -> tuple[Array, Array]:
    """The first powers of the base, and of its inverse, modulo 2⁶⁴."""
    up, down = _block_of_powers() if count <= 2 * _BLOCK else _many_powers(count)
    return up[:count], down[:count]


@cache
def _block_of_powers() -> tuple[Array, Array]:
    return _many_powers(2 * _BLOCK)


def _many_powers(count: int) -> tuple[Array, Array]:
    up, down = (
        np.full(count, base, np.uint64).cumprod() for base in (_BASE, pow(_BASE, -1, 2**64))
    )
    return up, down
