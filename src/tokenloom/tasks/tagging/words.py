"""Where the words of a text are, as ranges of characters.

Ann's in 東京.  ->  Ann  '  s  in  東  京  .

Record hashes rest on this rule, so it must never change.
"""

import re
import unicodedata
from functools import cache
from itertools import chain
from typing import Any

from tokenloom.core.errors import BadRecord, quote

Range = tuple[int, int]

_UNSPACED = (
    "\u0e00-\u0eff\u1000-\u109f\u1780-\u17ff"  # Thai, Lao, Myanmar and Khmer
    "\u3005-\u312f\u31f0-\u31ff\uff66-\uff9f"  # kana and Bopomofo
    "\u3400-\u9fff\uf900-\ufaff\U00020000-\U0003ffff"  # Han
)
_BLANKS = r"\s\u200b\ufeff"
_INK = re.compile(rf"[^{_BLANKS}](?:.*[^{_BLANKS}])?", re.DOTALL)
_TOKENS_ADVICE = "Correct 'tokens', or remove it to have the text split here."


def split_words(text: str) -> list[Range]:
    """Runs of letters and digits. Any other character is a word, as in a script with no spaces."""
    return [found.span() for found in _word_pattern().finditer(text)]


def place_tokens(text: str, tokens: list[Any]) -> list[Range]:
    """Tokens are strings, or objects with `start` and `end`. A blank one is no word."""
    places, reached = [], 0
    for number, token in enumerate(tokens, 1):
        start, end = _edges(text, token, reached)
        if not (type(start) is type(end) is int and reached <= start <= end <= len(text)):
            headline = f"token {number}, {quote(token)}, is not next in the text"
            raise BadRecord("invalid-field", headline, _TOKENS_ADVICE)
        _require_blank(text, reached, start)
        if place := trimmed(text, start, end):
            places.append(place)
        reached = end
    _require_blank(text, reached, len(text))
    return places


def trimmed(text: str, start: int, end: int) -> Range | None:
    """The range without blanks at its ends. None if it holds nothing else."""
    return found.span() if (found := _INK.search(text, start, end)) else None


def _edges(text: str, token: object, reached: int) -> tuple[Any, Any]:
    if isinstance(token, dict):
        return token.get("start"), token.get("end")
    if not isinstance(token, str):
        return None, None
    start = text.find(word := token.strip(), reached)
    return start, start + len(word)


def _require_blank(text: str, start: int, end: int) -> None:
    if found := _INK.search(text, start, end):
        headline = f"no token holds {quote(found[0])}, at character {found.start()} of the text"
        raise BadRecord("invalid-field", headline, _TOKENS_ADVICE)


@cache
def _word_pattern() -> re.Pattern[str]:
    """`re` has no class for what stays with the character before it: accents, vowels, joiners."""
    planes = map(chr, chain(range(0x20000), range(0xE0000, 0xE1000)))
    marks = {each for each in planes if unicodedata.category(each) in ("Mn", "Mc", "Me", "Cf")}
    attached = "".join(sorted(marks - {"\u200b", "\ufeff"}))
    # The first test spares ASCII a walk through the long class.
    mark = rf"(?:(?![\x00-\x7f])[{attached}])"
    return re.compile(rf"(?:[^\W_{_UNSPACED}]+{mark}*)+|[^{_BLANKS}]{mark}*")
