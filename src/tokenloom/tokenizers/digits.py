"""Running a tokenizer that splits off every digit first, as SmolLM2's does, without that step.

Where no merge involves an ASCII digit, digits stay single tokens anyway. The step then shows in
only two places: before a digit that follows two whitespace characters, and around a digit outside
ASCII. Cutting the text there, and encoding the parts, gives the same ids ten times as fast.
"""

import re
import unicodedata
from collections.abc import Iterable
from typing import Any

import numpy as np

from tokenloom.core.arrays import Array, offsets_of
from tokenloom.tokenizers.byte_level import code_points

_OTHER, _SPACE, _DIGIT, _WIDE_DIGIT, _UNASSIGNED, _UNSEEN = range(6)
_kinds = np.full(0x110000, _UNSEEN, np.uint8)
_ASCII_DIGIT = re.compile("[0-9]")


def can_cut(
    model: dict[str, Any], merges: Iterable[list[str]], added: list[dict[str, Any]]
) -> bool:
    if model.get("ignore_merges") or _ASCII_DIGIT.search("".join(a + b for a, b in merges)):
        return False
    # A cut must never fall inside an added token, even one that follows whitespace.
    spellings = [f"  {token['content']}" for token in added]
    return len(cut(spellings)[0]) == len(spellings)


def cut(texts: list[str]) -> tuple[list[str], Array, list[int]]:
    """The parts of all texts, each text's first part, and the texts that cannot be judged.

    The last are those with a character too new for this Python, which may be a digit.
    """
    bounds = offsets_of([len(text) for text in texts])
    points = code_points("".join(texts))
    beyond = np.flatnonzero(points > 127)
    # Most text is ASCII, where comparing bytes is much quicker than looking each character up.
    letters = points.astype(np.uint8)
    letters[beyond] = 0
    blank = letters <= ord(" ")
    spaced = np.flatnonzero((letters[2:] - ord("0") < 10) & blank[1:-1] & blank[:-2]) + 2
    for back in (1, 2):
        spaced = spaced[_kinds_of(points[spaced - back]) == _SPACE]
    kinds = _kinds_of(points[beyond])
    wide, new = beyond[kinds == _WIDE_DIGIT], beyond[kinds == _UNASSIGNED]

    cuts = np.unique(np.concatenate([bounds, spaced, wide, wide + 1]))
    owners = np.searchsorted(bounds, cuts[:-1], "right") - 1
    spans = np.stack([owners, cuts[:-1] - bounds[owners], cuts[1:] - bounds[owners]], axis=1)
    parts = [texts[owner][start:stop] for owner, start, stop in spans.tolist()]
    unsure = np.searchsorted(bounds, new, "right") - 1
    return parts, np.searchsorted(cuts, bounds), unsure.tolist()


def _kinds_of(points: Array) -> Array:
    kinds = _kinds.take(points)
    if kinds.max(initial=0) == _UNSEEN:
        for point in np.unique(points[kinds == _UNSEEN]).tolist():
            _kinds[point] = _kind_of(chr(point))
        kinds = _kinds.take(points)
    return kinds


def _kind_of(character: str) -> int:
    category = unicodedata.category(character)
    if category.startswith("N"):
        return _DIGIT if character.isascii() else _WIDE_DIGIT
    if category == "Cn":
        return _UNASSIGNED
    return _SPACE if character.isspace() else _OTHER
