"""A template that runs on stand-ins, and reports every look that it takes at them to a `Trace`.

Text can be looked at only through a filter, a test, a method, an operator, a subscript or a loop.
Each is hooked here. What no hook knows to be safe raises `Untraceable`, and the conversation is
rendered the ordinary way.
"""

from __future__ import annotations

import functools
import operator
from collections.abc import Callable, Sequence
from types import BuiltinMethodType
from typing import Any

from jinja2 import nodes
from jinja2.runtime import Context, Macro
from jinja2.visitor import NodeTransformer

from tokenloom.chat.templates.budget import FILTERS
from tokenloom.chat.templates.sandbox import Sandbox, tojson
from tokenloom.chat.templates.symbols import (
    OPEN,
    PLACEHOLDER,
    PLACEHOLDER_WIDTH,
    Opaque,
    Trace,
    Untraceable,
    is_symbolic,
)
from tokenloom.chat.templates.template import Template, Tools, Turn
from tokenloom.core.errors import BadRecord

# On a container these only move items about, or look at them through other filters and tests.
_MOVING = {
    *("length", "count", "list", "first", "last", "reverse", "items"),
    *("select", "reject", "selectattr", "rejectattr", "map"),
}
_TYPE_TESTS = {
    *("defined", "undefined", "none", "string", "mapping", "iterable", "sequence", "callable"),
    *("number", "integer", "float", "boolean", "true", "false"),
}
_SERIALISING = frozenset(("tojson", "string"))
_TRIMMING = frozenset(("trim", "strip", "lstrip", "rstrip"))
_COMPARISONS: dict[str, Callable[[Any, Any], Any]] = {
    "eq": operator.eq,
    "ne": operator.ne,
    "lt": operator.lt,
    "lteq": operator.le,
    "gt": operator.gt,
    "gteq": operator.ge,
    "in": lambda item, container: item in container,
    "notin": lambda item, container: item not in container,
}


class TracingTemplate(Template):
    """Renders stand-ins. The steps go to `trace`, which the caller sets."""

    def __init__(self, template: Template) -> None:
        self._sandbox = _TracingSandbox(template.date)
        super().__init__(template.source, template.variables, template.date)

    def _compile(self) -> Any:
        if OPEN in f"{self.source}{self.variables}":
            raise Untraceable
        tree = _Hooks().visit(self._sandbox.parse(self.source))
        return self._sandbox.metered(tree)

    def start(self) -> Trace:
        self._sandbox.trace = Trace()
        return self._sandbox.trace

    def stop(self) -> None:
        self._sandbox.trace = None

    def render(self, turns: Sequence[Turn], tools: Tools, *, prompt: bool) -> str:
        try:
            return super().render(turns, tools, prompt=prompt)
        except BadRecord:
            raise Untraceable from None

    def shared(self, first: str, second: str) -> int:
        end = super().shared(first, second)
        if (opening := first.rfind(OPEN, max(0, end - PLACEHOLDER_WIDTH + 1), end)) >= 0:
            end = opening
        if end < min(len(first), len(second)):
            # The real texts part here too only if their next characters differ.
            a, b = (
                text[end:][: PLACEHOLDER_WIDTH if text[end] == OPEN else 1]
                for text in (first, second)
            )
            if self._sandbox.apply("initials", lambda x, y: x[0] == y[0], a, b):
                raise Untraceable
        return end

    def to_json(self, value: Any) -> str:
        return str(self._sandbox.apply("tojson", tojson, value))


class _TracingSandbox(Sandbox):
    intercepted_binops = Sandbox.intercepted_binops | {"+"}

    def __init__(self, date: str) -> None:
        super().__init__(date)
        self.trace: Trace | None = None
        for name, function in self.filters.items():
            self.filters[name] = self._hooked_filter(name, function)
        for name, function in self.tests.items():
            self.tests[name] = self._hooked_test(name, function)
        hooks = self._compare, self._compare_length, self._slice, self._text, self._whole
        self.filters |= {hook.__name__: hook for hook in hooks}

    def apply(self, name: str, function: Callable[..., Any], /, *args: Any, **keywords: Any) -> Any:
        """Run one operation, recording it if it involves a stand-in."""
        if self.trace is None or not is_symbolic([args, keywords] if keywords else args):
            return function(*args, **keywords)
        if keywords:
            if is_symbolic(keywords):
                raise Untraceable
            name, function = f"{name}{keywords}", functools.partial(function, **keywords)
        kind = name.partition("{")[0]
        if kind in _SERIALISING and (kind == "tojson" or not isinstance(args[0], str)):
            return self.trace.derive(name, function, args)
        if kind in _TRIMMING and isinstance(args[0], str) and PLACEHOLDER.fullmatch(args[0]):
            return self.trace.derive(name, function, args)
        return self.trace.guard(name, function, args)

    def _hooked_filter(self, name: str, function: Callable[..., Any]) -> Callable[..., Any]:
        subject = int(hasattr(function, "jinja_pass_arg"))

        @functools.wraps(function)
        def hook(*args: Any, **keywords: Any) -> Any:
            value = args[subject]
            if name in ("default", "d", *FILTERS) or (
                name in _MOVING and not isinstance(value, str)
            ):
                return function(*args, **keywords)
            if name == "join" and hasattr(type(value), "__next__"):
                args = (*args[:subject], list(value), *args[subject + 1 :])
            return self.apply(name, function, *args, **keywords)

        return hook

    def _hooked_test(self, name: str, function: Any) -> Callable[..., Any]:
        @functools.wraps(function)
        def hook(value: Any, *args: Any) -> Any:
            if name in _TYPE_TESTS:
                return function({} if type(value) is Opaque else value)
            return self.apply(f"is {name}", function, value, *args)

        return hook

    def call(self, context: Context, function: Any, /, *args: Any, **keywords: Any) -> Any:
        owner = function.__self__ if isinstance(function, BuiltinMethodType) else None
        if isinstance(owner, str):
            keywords = {k: v for k, v in keywords.items() if k not in ("_loop_vars", "_block_vars")}
            method = getattr(type(owner), function.__name__)
            return self.apply(function.__name__, method, owner, *args, **keywords)
        looks_up = type(owner) is dict and not is_symbolic(args[:1])
        passes_on = isinstance(function, Macro) or (
            function is self.globals["namespace"] and not args
        )
        if not (looks_up or passes_on):
            given = [value for key, value in keywords.items() if not key.endswith("_vars")]
            if is_symbolic([owner, args, given]):
                raise Untraceable
        return super().call(context, function, *args, **keywords)

    def wrap_str_format(self, value: Any) -> None:
        if super().wrap_str_format(value) is not None:
            raise Untraceable

    def call_binop(self, context: Context, sign: str, left: Any, right: Any) -> Any:
        # Adding to `Markup` escapes the other side, so only plain sums are mere copies.
        if sign == "+" and type(left) is type(right) and type(left) in (str, list):
            return left + right
        return self.apply(sign, self.binop_table[sign], left, right)

    def getitem(self, obj: Any, argument: Any) -> Any:
        if is_symbolic(argument) or (isinstance(obj, str) and not isinstance(argument, str)):
            return self.apply("[]", super().getitem, obj, argument)
        return super().getitem(obj, argument)

    def _compare(self, left: Any, kind: str, right: Any) -> Any:
        if type(left) is type(right) is str and OPEN not in left and OPEN not in right:
            return _COMPARISONS[kind](left, right)
        is_key = kind in ("in", "notin") and type(right) is dict and not is_symbolic(left)
        if is_key or left is None or right is None:
            return _COMPARISONS[kind](*({} if type(x) is Opaque else x for x in (left, right)))
        return self.apply(kind, _COMPARISONS[kind], left, right)

    def _compare_length(self, value: Any, kind: str, number: Any) -> Any:
        """`text | length > 0` is guarded as a whole, since the length itself would never match."""
        compare = _COMPARISONS[kind]
        if not isinstance(value, str):
            return compare(len(value), number)
        return self.apply(f"length {kind}", lambda text, n: compare(len(text), n), value, number)

    def _slice(self, value: Any, *bounds: Any) -> Any:
        if not isinstance(value, str):
            return value[slice(*bounds)]
        return self.apply("[:]", operator.getitem, value, slice(*bounds))

    def _text(self, value: Any) -> Any:
        return value if isinstance(value, str) else self.apply("string", str, value)

    def _whole(self, value: Any) -> Any:
        """Refuse to loop over the characters of a stand-in, or to use one as a key."""
        if isinstance(value, str) and is_symbolic(value):
            raise Untraceable
        return value


class _Hooks(NodeTransformer):
    """Routes what Jinja would compile to bare Python through the sandbox's hooks."""

    def generic_visit(self, node: nodes.Node, *args: Any, **keywords: Any) -> nodes.Node:
        node = super().generic_visit(node)
        spreads = getattr(node, "dyn_args", None) or getattr(node, "dyn_kwargs", None)
        if spreads or isinstance(node, nodes.EvalContextModifier):
            raise Untraceable
        match node:
            case nodes.Compare(expr=left, ops=[only]):
                if isinstance(left, nodes.Filter) and left.name == "length" and left.node:
                    return _hook("_compare_length", left.node, nodes.Const(only.op), only.expr)
                return _hook("_compare", left, nodes.Const(only.op), only.expr)
            case nodes.Compare():
                raise Untraceable
            case nodes.Getitem(node=value, arg=nodes.Slice() as cut):
                bounds = (bound or nodes.Const(None) for bound in (cut.start, cut.stop, cut.step))
                return _hook("_slice", value, *bounds)
            case nodes.Output() | nodes.Concat():
                node.nodes = [
                    part if isinstance(part, nodes.TemplateData) else _hook("_text", part)
                    for part in node.nodes
                ]
            case nodes.For():
                node.iter = _hook("_whole", node.iter)
            case nodes.Pair():
                node.key = _hook("_whole", node.key)
        return node


def _hook(name: str, value: nodes.Node, *args: nodes.Node) -> nodes.Filter:
    return nodes.Filter(value, name, list(args), [], None, None, lineno=value.lineno)
