"""The patterns by which today's byte-level tokenizers split a text into words."""

import re

_CONTRACTION = r"(?i:'s|'t|'re|'ve|'m|'ll|'d)"
_LEAD = r"[^\r\n\p{L}\p{N}]?"
_UPPER, _LOWER = r"\p{Lu}\p{Lt}\p{Lm}\p{Lo}\p{M}", r"\p{Ll}\p{Lm}\p{Lo}\p{M}"
_SPACES = r"\s*[\r\n]+|\s+(?!\S)|\s+"
_REST = rf" ?[^\s\p{{L}}\p{{N}}]+[\r\n]*|{_SPACES}"
_REST_WITH_SLASH = rf" ?[^\s\p{{L}}\p{{N}}]+[\r\n/]*|{_SPACES}"


def _cased_words(ending: str = "", only: str = "") -> str:
    upper, lower = f"[{_UPPER}{only}]", f"[{_LOWER}{only}]"
    return f"{_LEAD}{upper}*{lower}+{ending}|{_LEAD}{upper}+{lower}*{ending}"


def _any_of(*alternatives: str) -> tuple[str]:
    return ("|".join(alternatives),)


PATTERNS: dict[str, tuple[str, ...]] = {
    "Llama 3": _any_of(_CONTRACTION, _LEAD + r"\p{L}+", r"\p{N}{1,3}", _REST),
    "Qwen 2": _any_of(_CONTRACTION, _LEAD + r"\p{L}+", r"\p{N}", _REST),
    "Qwen 3.5": _any_of(
        _CONTRACTION, _LEAD + r"[\p{L}\p{M}]+", r"\p{N}", r" ?[^\s\p{L}\p{M}\p{N}]+[\r\n]*", _SPACES
    ),
    "o200k": _any_of(_cased_words(f"{_CONTRACTION}?"), r"\p{N}{1,3}", _REST_WITH_SLASH),
    "Tekken": _any_of(_cased_words(), r"\p{N}", _REST_WITH_SLASH),
    "Kimi": _any_of(
        r"[\p{Han}]+", _cased_words(f"{_CONTRACTION}?", r"&&[^\p{Han}]"), r"\p{N}{1,3}", _REST
    ),
    "DeepSeek": (
        r"\p{N}{1,3}",
        "[\u4e00-\u9fa5\u3040-\u309f\u30a0-\u30ff]+",
        r"""[!"#$%&'()*+,\-./:;<=>?@\[\\\]^_`{|}~][A-Za-z]+"""
        "|[^\r\n\\p{L}\\p{P}\\p{S}]?[\\p{L}\\p{M}]+| ?[\\p{P}\\p{S}]+[\r\n]*"
        "|\\s*[\r\n]+|\\s+(?!\\S)|\\s+",
    ),
}
"""Each is one or more regular expressions, applied in turn."""

_DIGITS = re.compile(r"\\p\{N\}(\+|\{1,[1-9]\})?")
_TOP_LEVEL_BAR = re.compile(r"\|(?![^(\[]*\))")
_ALTERNATIVES = {
    alternative
    for patterns in PATTERNS.values()
    if len(patterns) == 1
    for alternative in _TOP_LEVEL_BAR.split(patterns[0])
}


def is_familiar(pattern: str) -> bool:
    """Whether a pattern is made of alternatives that those above have, with digits by any count."""
    if any(pattern in patterns for patterns in PATTERNS.values()):
        return True
    alternatives = _TOP_LEVEL_BAR.split(pattern)
    return all(each in _ALTERNATIVES or _DIGITS.fullmatch(each) for each in alternatives)
