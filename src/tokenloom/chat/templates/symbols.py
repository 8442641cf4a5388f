"""Stand-ins for a conversation's values, and the record of what a template did with them.

A template is run once on stand-ins. Whatever it does with one, beyond copying it to the output,
is recorded as a step, which is later replayed on the real values. A step either *derives* a new
value (`content | trim`) or *guards* an outcome (`"</think>" in content` was false). If every guard
holds, the template would take the same path on the real values, so they can be spliced in.
"""

from __future__ import annotations

import re
from collections.abc import Callable, Sequence
from dataclasses import dataclass, field
from operator import itemgetter
from typing import Any, NoReturn

from jinja2 import Environment, Undefined
from jinja2.nodes import EvalContext

# Noncharacters: Unicode sets them aside for a program's own use.
OPEN, CLOSE = "\ufdd0", "\ufdd1"
PLACEHOLDER = re.compile(f"{OPEN}([0-9]{{8}}){CLOSE}")
PLACEHOLDER_WIDTH = 10

Values = list[Any]
Step = Callable[[Values], bool]
_CONSTANTS = (type(None), bool, int, float, slice, range, Undefined, Environment, EvalContext)


class Untraceable(BaseException):
    """The template does something that cannot be replayed. No handler in Jinja may swallow this."""


def _refuse(*_: object) -> NoReturn:
    raise Untraceable


class Opaque:
    """Stands for a JSON object that is not empty. It can be serialised, and not looked into."""

    def __init__(self, placeholder: str) -> None:
        self._placeholder = placeholder

    def __repr__(self) -> str:
        return self._placeholder

    def __bool__(self) -> bool:
        return True

    __getattr__ = __getitem__ = __iter__ = __len__ = __contains__ = _refuse
    __eq__ = __ne__ = __hash__ = _refuse


def is_symbolic(value: object) -> bool:
    """Whether the value is or holds a stand-in."""
    if isinstance(value, str):
        return OPEN in value
    if isinstance(value, _CONSTANTS) or type(value) is Opaque:
        return type(value) is Opaque
    if isinstance(value, list | tuple):
        return any(map(is_symbolic, value))
    if isinstance(value, dict):
        return any(map(is_symbolic, value.items()))
    raise Untraceable


@dataclass
class Trace:
    size: int = 0
    steps: list[Step] = field(default_factory=list)
    _outcomes: dict[str, Any] = field(default_factory=dict)

    def text(self) -> str:
        """A stand-in for the next value, which is text that is not empty."""
        self.size += 1
        return f"{OPEN}{self.size - 1:08}{CLOSE}"

    def object(self) -> Any:
        return Opaque(self.text())

    def derive(self, name: str, function: Callable[..., Any], operands: Sequence[Any]) -> str:
        """A stand-in for the text that `function` will return."""
        if (key := f"{name}{operands!r}") not in self._outcomes:
            compute = _bind(function, operands)

            def step(values: Values) -> bool:
                values.append(derived := compute(values))
                return type(derived) is str and derived != ""

            self.steps.append(step)
            self._outcomes[key] = self.text()
        return str(self._outcomes[key])

    def guard(self, name: str, function: Callable[..., Any], operands: Sequence[Any]) -> Any:
        """What `function` gives on the stand-ins, which it must then give on the real values."""
        if (key := f"{name}{operands!r}") not in self._outcomes:
            outcome = self._outcomes[key] = function(*operands)
            compute, expected = _bind(function, operands), _filler(outcome)
            self.steps.append(lambda values: bool(compute(values) == expected(values)))
        return self._outcomes[key]


def _bind(function: Callable[..., Any], operands: Sequence[Any]) -> Callable[[Values], Any]:
    match fillers := [_filler(operand) for operand in operands]:
        case [only]:
            return lambda values: function(only(values))
        case [first, second]:
            return lambda values: function(first(values), second(values))
    return lambda values: function(*[filler(values) for filler in fillers])


def _filler(value: Any) -> Callable[[Values], Any]:
    """A function that gives `value` with the real values in place of its stand-ins."""
    if not is_symbolic(value):
        if isinstance(value, str) and (CLOSE in value or "\\ufdd" in value):
            raise Untraceable
        return lambda _: value
    if type(value) is Opaque:
        return _filler(repr(value))
    if type(value) is str:
        literals, placeholders = split_placeholders(value)
        if literals == ["", ""]:
            return itemgetter(placeholders[0])
        pairs = list(zip(placeholders, literals[1:], strict=True))
        return lambda values: literals[0] + "".join([values[i] + text for i, text in pairs])
    if type(value) in (list, tuple, dict):
        items = [_filler(item) for item in (value.items() if type(value) is dict else value)]
        return lambda values: type(value)([item(values) for item in items])
    raise Untraceable


def split_placeholders(text: str) -> tuple[list[str], list[int]]:
    """The literal parts of a text, and the numbers of the values that go between them."""
    parts = PLACEHOLDER.split(text)
    if any(OPEN in literal or CLOSE in literal for literal in parts[::2]):
        raise Untraceable
    return parts[::2], [int(number) for number in parts[1::2]]
