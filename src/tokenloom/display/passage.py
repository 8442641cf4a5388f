"""Tokens as running text, in which their edges, labels and whitespace all show."""

from __future__ import annotations

import math
import re
import unicodedata
from collections.abc import Iterator, Sequence
from dataclasses import replace
from zlib import crc32

from markupsafe import Markup

from tokenloom.core.errors import plural
from tokenloom.display.markup import element, joined
from tokenloom.display.tokens import Token

_NOT_PLAIN = re.compile(r"([^ -~])")
_SIGNS = {"\n": "↵", "\t": "⇥", "\r": "␍"}
# Joiners are part of the spelling of emoji and of many scripts.
_JOINERS = "\u200c\u200d"
_USUAL_HUES = {"PER": 215, "LOC": 150, "ORG": 280, "MISC": 45}
_NO_CLASS = "O"
_HOTTEST_LOSS = 12


def passage(tokens: Sequence[Token], length: int | None = None) -> Markup:
    """`length` is that of the whole example, of which `tokens` may leave stretches out."""
    words: list[list[Token]] = []
    for token in tokens:
        words += [] if token.continues and words else [[]]
        words[-1].append(token)
    parts, expected = [], 0
    for word in words:
        parts += [gap(word[0].position - expected), _word(word)]
        expected = word[-1].position + word[-1].width
    return element("div", "tl-passage", *parts, gap((length or expected) - expected))


def tag_chip(tag: str, classes: str = "") -> Markup:
    colour = None if tag == _NO_CLASS else f"--hue:{hue_of(tag)}"
    return element("span", f"tl-tag {classes}".strip(), tag, style=colour)


def hue_of(tag: str) -> int:
    """One hue for each type, whatever its prefix, and the same on every page."""
    kind = re.sub("^[BIESLU]-", "", tag)
    return _USUAL_HUES.get(kind, 40 + crc32(kind.encode(errors="replace")) % 280)


def visible(text: str) -> Markup:
    """Text in which what would not show, or would reorder its neighbours, has a sign."""
    return joined(_signed(text))


def _signed(text: str) -> Iterator[object]:
    for part in _NOT_PLAIN.split(text):
        if len(part) == 1 and part not in f" {_JOINERS}" and _is_unseen(part):
            yield element("span", "tl-sign", _SIGNS.get(part, f"U+{ord(part):04X}"))
        elif part.isspace():
            yield element("span", "tl-sign", "·" * len(part))
        else:
            yield part


def _is_unseen(character: str) -> bool:
    return unicodedata.category(character) in ("Cc", "Cf", "Cs", "Zs", "Zl", "Zp")


def gap(count: int, noun: str = "token") -> Markup | None:
    return element("span", "tl-gap", f"… {plural(count, noun)} …") if count > 0 else None


def heat(loss: float) -> str:
    """The style that shades an element of the class `tl-heat`."""
    return f"--heat:{min(math.sqrt(max(loss, 0) / _HOTTEST_LOSS), 1):.2f}"


def _word(tokens: list[Token]) -> Markup:
    """A tagged word's pieces, with its tags after them. Any other token stands alone."""
    first, *later = tokens
    if first.tag is None:
        return joined(_token(token, None) for token in tokens)
    pieces = (
        _token(token, first.tag) for token in (replace(first, text=first.text.lstrip(" ")), *later)
    )
    return joined([element("span", "tl-word", *pieces, *_chips(first)), " "])


def _chips(token: Token) -> list[Markup]:
    return [tag_chip(token.tag)] if token.tag and token.tag != _NO_CLASS else []


def _token(token: Token, tag: str | None) -> Markup:
    """`tag` is its word's."""
    classes, colour = ["tl-token"], None
    if token.loss is not None:
        classes.append("tl-heat")
        colour = heat(token.loss)
    elif tag and tag != _NO_CLASS:
        classes.append("tl-typed")
        colour = f"--hue:{hue_of(tag)}"
    elif tag or token.labelled:
        classes.append("tl-plain" if tag else "tl-labelled")
    classes += ["tl-special"] * token.special + ["tl-marked"] * token.marked
    shown = element(
        "span", " ".join(classes), visible(token.text), style=colour, title=_title(token)
    )
    return joined([shown, *[element("br")] * token.text.count("\n")])


def _title(token: Token) -> str:
    facts = [f"token {token.position:,}"]
    facts.append(
        f"label {token.tag}" if token.tag else "labelled" if token.labelled else "no label"
    )
    if token.loss is not None:
        facts.append(f"loss {token.loss:.3f}")
    if token.prediction is not None:
        facts.append(f"predicted {token.prediction!r}")
    return " · ".join(facts)
