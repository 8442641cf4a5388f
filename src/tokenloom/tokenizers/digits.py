"""Running a tokenizer that splits off every digit first, as SmolLM2's does, without that step.

Where no merge involves an ASCII digit, digits stay single tokens anyway. The step then shows in
only two places: before a digit that follows two whitespace characters, and around a digit outside
ASCII. Cutting the text there, and encoding the parts, gives the same ids ten times as fast.
"""

import re
import unicodedata
from collections.abc import Iterable
from itertools import pairwise
from typing import Any

import numpy as np

from tokenloom.arrays import Array, offsets_of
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
    joined = "".join(texts)
    bounds = offsets_of([len(text) for text in texts])
    kinds = _kinds_of(code_points(joined))
    space = kinds == _SPACE
    spaced = np.flatnonzero((kinds[2:] == _DIGIT) & space[1:-1] & space[:-2]) + 2
    rare = np.flatnonzero(kinds >= _WIDE_DIGIT)
    wide, new = rare[kinds[rare] == _WIDE_DIGIT], rare[kinds[rare] == _UNASSIGNED]

    cuts = np.unique(np.concatenate([bounds, spaced, wide, wide + 1]))
    parts = [joined[start:stop] for start, stop in pairwise(cuts.tolist())]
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
