"""A format, such as `{context}\\n\\n{question}`: text into which columns go by name.

Unlike `str.format`, it has no attributes, indexes or conversions, so any heading can be a name.
"""

from __future__ import annotations

import re
from collections.abc import Callable
from functools import lru_cache
from typing import Any

from tokenloom.core.errors import UsageError, quote

_MARK = re.compile(r"\{\{|\}\}|\\?\\n|\{([^{}]+)\}|[{}]")
# A shell passes \n on as two characters.
_ESCAPES = {"{{": "{", "}}": "}", r"\n": "\n", r"\\n": r"\n"}


@lru_cache(maxsize=16)
def names_in(form: str) -> tuple[str, ...]:
    return tuple(dict.fromkeys(mark[1].strip() for mark in _MARK.finditer(form) if mark[1]))


def filled(form: str, text_of: Callable[[str], str]) -> str:
    return _MARK.sub(lambda mark: text_of(mark[1].strip()) if mark[1] else _ESCAPES[mark[0]], form)


def with_own_words_between(fence: str, form: str) -> str:
    """The format with `fence` on both sides of each stretch between columns that has a word."""

    def fenced(stretch: str) -> str:
        return f"{fence}{stretch}{fence}" if re.search(r"[^\W_]", filled(stretch, str)) else stretch

    parts, start = [], 0
    for column in (mark for mark in _MARK.finditer(form) if mark[1]):
        parts += [fenced(form[start : column.start()]), column[0]]
        start = column.end()
    return "".join([*parts, fenced(form[start:])])


def checked_format(form: Any) -> Any:
    if isinstance(form, str) and any(mark[0] in "{}" for mark in _MARK.finditer(form)):
        advice = "Write a column as {name}, and a brace itself as {{ or }}."
        raise UsageError(f"The format {quote(form)} has a brace with no column in it. {advice}")
    return form
