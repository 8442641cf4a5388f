"""Shard patterns: `a_{000..127}.jsonl`, `{x,y}`, and NeMo's other spellings of the braces."""

import itertools
import math
import re
from collections.abc import Sequence

from tokenloom.core import limits
from tokenloom.core.errors import UsageError, quote

_BODY = r"[^{}()\[\]<>]*?"
_FIRST = r"[^,{}()\[\]<>]*?"
_RANGE = r"\d{1,18}\.\.\d{1,18}"
_GROUP = re.compile(
    "|".join(
        rf"{re.escape(opening)}({_RANGE}|{_FIRST},{_BODY}){re.escape(closing)}"
        for opening, closing in ("{}", ("_OP_", "_CL_"), "()", "[]", "<>")
    )
)


def expand(pattern: str) -> list[str]:
    """Every name that `pattern` stands for, in order. Text with no group stands for itself."""
    if len(pattern) > limits.PATTERN_LENGTH:
        raise UsageError(f"{quote(pattern)} is no file, and too long for a pattern.")
    parts: list[Sequence[str]] = []
    done = 0
    for group in _GROUP.finditer(pattern):
        parts += [[pattern[done : group.start()]], _choices(group[group.lastindex or 0], pattern)]
        done = group.end()
        _check_size(math.prod(map(len, parts)), pattern)
    return ["".join(choice) + pattern[done:] for choice in itertools.product(*parts)]


def _choices(body: str, pattern: str) -> list[str]:
    if not re.fullmatch(_RANGE, body):
        return body.split(",")
    first, last = body.split("..")
    padded = any(len(end) > 1 and end.startswith("0") for end in (first, last))
    width = max(len(first), len(last)) if padded else 0
    step = 1 if int(first) <= int(last) else -1
    numbers = range(int(first), int(last) + step, step)
    _check_size(len(numbers), pattern)
    return [str(number).zfill(width) for number in numbers]


def _check_size(size: int, pattern: str) -> None:
    if size > limits.PATTERN_FILES:
        raise UsageError(
            f"The pattern {pattern} stands for more than {limits.PATTERN_FILES:,} files. "
            "Narrow it, or name their folder."
        )
