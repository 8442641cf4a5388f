"""Entities in CoNLL-U's last column, among other attributes: `SpaceAfter=No|name=B-LOC`."""

import re
from collections.abc import Sequence

from tokenloom.tasks.tagging.tags import OUTSIDE, PREFIXED

COLUMNS, PART_OF_SPEECH, MISC = 10, 3, 9
_USUAL_KEY = "name="
_EMPTY = "_"
_NAMED = re.compile(r"(?<![^|])(?P<key>(?:name|ner?)=)(?P<tag>[^|]*)", re.IGNORECASE)
_BARE = re.compile(r"(?<![^|])(?P<key>)(?P<tag>O|[BIESLU]-[^|=]+)(?![^|])")


def entity_key(cells: Sequence[str]) -> str | None:
    """What comes before a tag in these cells, such as `name=`. None if they hold no tags."""
    matches = (_well_formed(cell.strip()) for cell in cells)
    return next((each["key"] for each in matches if each), None)


def likeliest_key(cells: Sequence[str]) -> str:
    """For a column that was asked for, whose tags may be plain classes or may come later."""
    if (key := entity_key(cells)) is not None:
        return key
    return next((each["key"] for cell in cells if (each := _NAMED.search(cell))), _USUAL_KEY)


def has_attributes(cells: Sequence[str]) -> bool:
    """Whether they are more than a column of tags or classes."""
    return any("=" in cell or cell.strip() == _EMPTY for cell in cells)


def tag_in(cell: str, key: str) -> str:
    found = _find(cell, key)
    return found["tag"] if found and found["tag"] not in ("", _EMPTY) else OUTSIDE


def with_tag(cell: str, tag: str, key: str) -> str:
    """The cell with another tag, and its other attributes as they were."""
    if found := _find(cell, key):
        return cell[: found.start("tag")] + tag + cell[found.end("tag") :]
    return key + tag if cell in ("", _EMPTY) else f"{cell}|{key}{tag}"


def _find(cell: str, key: str) -> re.Match[str] | None:
    """Any value of the file's own key is a tag. That of another, as in `Name=Ann`, may not be."""
    own = (each for each in _NAMED.finditer(cell) if each["key"] == key)
    return next(own, None) or _well_formed(cell)


def _well_formed(cell: str) -> re.Match[str] | None:
    named = (each for each in _NAMED.finditer(cell) if PREFIXED.fullmatch(each["tag"]))
    return next(named, None) or _BARE.search(cell)
