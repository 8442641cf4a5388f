"""What kind of character each code point is, for many at once."""

import unicodedata

import numpy as np

from tokenloom.core.arrays import Array, offsets_of

OTHER, SPACE, DIGIT, WIDE_DIGIT, UNASSIGNED, _UNSEEN = range(6)
_kinds = np.full(0x110000, _UNSEEN, np.uint8)


def code_points(text: str) -> Array:
    return np.frombuffer(text.encode("utf-32-le"), np.uint32)


def kinds_of(points: Array) -> Array:
    kinds = _kinds.take(points)
    if kinds.max(initial=0) == _UNSEEN:
        for point in np.unique(points[kinds == _UNSEEN]).tolist():
            _kinds[point] = _kind_of(chr(point))
        kinds = _kinds.take(points)
    return kinds


def beyond_ascii(texts: list[str], bounds: Array) -> tuple[Array, Array]:
    """The places and kinds of the characters outside ASCII. The texts start at `bounds`."""
    rows = [row for row, text in enumerate(texts) if not text.isascii()]
    points = code_points("".join([texts[row] for row in rows]))
    found, starts = np.flatnonzero(points > 127), offsets_of(np.diff(bounds)[rows])
    owners = starts.searchsorted(found, "right") - 1
    return found - starts[owners] + bounds[rows][owners], kinds_of(points[found])


def with_unassigned(texts: list[str]) -> list[int]:
    """Which texts have a character too new for this Python, and so perhaps for an engine."""
    bounds = offsets_of(list(map(len, texts)))
    places, kinds = beyond_ascii(texts, bounds)
    rows: list[int] = (bounds.searchsorted(places[kinds == UNASSIGNED], "right") - 1).tolist()
    return rows


def _kind_of(character: str) -> int:
    category = unicodedata.category(character)
    if category.startswith("N"):
        return DIGIT if character.isascii() else WIDE_DIGIT
    if category == "Cn":
        return UNASSIGNED
    return SPACE if character.isspace() else OTHER
