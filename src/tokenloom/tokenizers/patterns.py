"""Finding any of many tokens in a text."""

import re
from collections.abc import Callable, Collection, Iterable
from itertools import groupby
from operator import itemgetter

from tokenloom.core.trees import shared_text


def any_of(tokens: Iterable[str]) -> re.Pattern[str]:
    """A pattern that finds the longest of `tokens`, and nothing if there are none."""
    ordered = sorted(set(filter(None, tokens)))
    return re.compile(_branching(ordered) if ordered else "(?!)")


def _branching(ordered: list[str]) -> str:
    """Tokens that begin alike share a branch, or `re` would try a thousand at every bracket."""
    stem = ordered[0][: shared_text(ordered[0], ordered[-1])]
    rests = [token[len(stem) :] for token in ordered]
    branches = [_branching(list(own)) for _, own in groupby(filter(None, rests), itemgetter(0))]
    if not branches:
        return re.escape(stem)
    return f"{re.escape(stem)}(?:{'|'.join(branches)}){'' if rests[0] else '?'}"


def finder_of(tokens: Collection[str]) -> Callable[[str], object]:
    """Says whether a text has any of `tokens`, several times as fast as `any_of`."""
    searches = []
    for opener, group in groupby(sorted(filter(None, tokens)), itemgetter(0)):
        own = list(group)
        # A character that they all have is quick to rule out, and a rare one does so more often.
        rare = (mark for mark in "|\u017f" if all(mark in token for token in own))
        searches.append((next(rare, opener), any_of(own).search))

    def finds(text: str) -> bool:
        for mark, search in searches:  # noqa: SIM110
            if mark in text and search(text):
                return True
        return False

    return finds
