"""Keeping a template within its time and its size. Jinja's sandbox stops neither."""

from __future__ import annotations

import functools
import re
import threading
import time
from collections.abc import Callable, Iterable
from typing import Any, NoReturn

from jinja2 import nodes, pass_context
from jinja2.visitor import NodeTransformer

from tokenloom.core import limits

GROWING = {
    *("center", "ljust", "rjust", "zfill", "expandtabs", "indent", "batch", "slice", "round"),
    *("replace", "join", "format", "tojson", "to_bytes"),
}
"""The filters and methods whose result can be far larger than what they are given."""
_MOST_WIDTH = 1_000_000
_WIDE_FIELD = re.compile(r"(?:%|\{[^{}]*:)[^a-z{}%]{0,8}\d{7}")


class OverBudget(Exception):
    pass


class _Spent(threading.local):
    steps = 0
    deadline = float("inf")


_spent = _Spent()


def begin() -> None:
    _spent.steps, _spent.deadline = 0, time.thread_time() + limits.TEMPLATE_SECONDS


def spend(steps: int) -> None:
    before, _spent.steps = _spent.steps, _spent.steps + steps
    if _spent.steps > limits.TEMPLATE_STEPS:
        raise OverBudget(f"takes more than {limits.TEMPLATE_STEPS:,} steps")
    if before >> 6 != _spent.steps >> 6 and time.thread_time() > _spent.deadline:
        raise OverBudget(f"runs for more than {limits.TEMPLATE_SECONDS} s")


def counted(items: Any) -> Any:
    """What a loop goes over."""
    spend(len(items) + 1 if type(items) in (list, tuple, dict, range, str) else 1)
    return items


def sized(value: Any) -> Any:
    """What is kept in a variable or passed on, and so could be doubled again and again."""
    if isinstance(value, str) and len(value) > 1 << 16:
        _check(len(value))
        spend(64)
    elif isinstance(value, list | tuple):
        _check(16 * len(value))
    return value


def joined(parts: Iterable[str]) -> str:
    kept, size = [], 0
    for part in parts:
        kept.append(part)
        if (size := size + len(part)) > limits.TEMPLATE_CHARACTERS:
            _too_large()
    return "".join(kept)


def foresee(name: str, subject: Any, *given: Any) -> None:
    """Refuse a call of one of `GROWING` that would need too much memory."""
    numbers = [abs(value) for value in given if type(value) is int]
    texts = [value for value in given if isinstance(value, str)]
    if max(numbers, default=0) > _MOST_WIDTH and name != "format":
        _too_large()
    if name == "format" and isinstance(subject, str):
        spread = "*" in subject or ":{" in subject
        if _WIDE_FIELD.search(subject) or (spread and max(numbers, default=0) > _MOST_WIDTH):
            _too_large()
    elif name == "replace" and isinstance(subject, str) and len(texts) == 2:
        _check(subject.count(texts[0]) * len(texts[1]))
    elif name in ("indent", "expandtabs") and isinstance(subject, str):
        _check((subject.count("\n") + subject.count("\t")) * max([0, *numbers, *map(len, texts)]))
    elif name == "join" and isinstance(subject, str | list | tuple):
        inner = sum(len(item) for item in subject if isinstance(item, str))
        _check(inner + len(subject) * max(map(len, texts), default=0))


def foreseeing(name: str, function: Callable[..., Any]) -> Callable[..., Any]:
    skipped = int(hasattr(function, "jinja_pass_arg"))

    @functools.wraps(function)
    def checked(*args: Any, **keywords: Any) -> Any:
        foresee(name, *args[skipped:], *keywords.values())
        return function(*args, **keywords)

    return checked


def multiply(left: Any, right: Any) -> Any:
    for many, times in (left, right), (right, left):
        if isinstance(times, int) and isinstance(many, str | list | tuple):
            _check(len(many) * times * (1 if isinstance(many, str) else 16))
    if isinstance(left, int) and left.bit_length() > _MOST_WIDTH:
        _too_large()
    return left * right


def power(base: Any, exponent: Any) -> Any:
    if (
        isinstance(base, int)
        and isinstance(exponent, int)
        and base.bit_length() * exponent > _MOST_WIDTH
    ):
        _too_large()
    return base**exponent


def modulo(left: Any, right: Any) -> Any:
    foresee("format", left, *(right if isinstance(right, tuple) else [right]))
    return left % right


def _check(size: int) -> None:
    if size > limits.TEMPLATE_CHARACTERS:
        _too_large()


def _too_large() -> NoReturn:
    raise OverBudget(f"makes more than {limits.TEMPLATE_CHARACTERS:,} characters")


class Metering(NodeTransformer):
    """Routes every loop through `counted`, and every assignment through `sized`."""

    def generic_visit(self, node: nodes.Node, *args: Any, **keywords: Any) -> nodes.Node:
        node = super().generic_visit(node)
        if isinstance(node, nodes.For):
            node.iter = _through("_counted", node.iter)
        elif isinstance(node, nodes.Assign):
            node.node = _through("_sized", node.node)
        return node


def _through(name: str, value: nodes.Node) -> nodes.Filter:
    return nodes.Filter(value, name, [], [], None, None, lineno=value.lineno)


# They take the context only so that Jinja does not run them ahead, while it compiles.
FILTERS = {
    "_counted": pass_context(lambda _, items: counted(items)),
    "_sized": pass_context(lambda _, value: sized(value)),
}
