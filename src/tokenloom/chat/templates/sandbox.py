"""The Jinja environment of transformers' `apply_chat_template`, with a date that stands still."""

from __future__ import annotations

import json
from datetime import datetime
from typing import Any, NoReturn

from jinja2 import TemplateError, nodes
from jinja2.ext import Extension, loopcontrols
from jinja2.parser import Parser
from jinja2.runtime import Context, LoopContext
from jinja2.sandbox import ImmutableSandboxedEnvironment
from jinja2.utils import Namespace

from tokenloom.chat.templates import budget

_DICT_ATTRIBUTES = frozenset(dir(dict))
_LOOP_ATTRIBUTES = frozenset(("first", "last", "index", "index0", "length", "previtem", "nextitem"))
_TEXT_METHODS = frozenset(("startswith", "endswith", "split", "strip", "lstrip", "rstrip"))


def tojson(
    value: Any,
    ensure_ascii: bool = False,
    indent: int | None = None,
    separators: tuple[str, str] | None = None,
    sort_keys: bool = False,
) -> str:
    """Unlike Jinja's own filter, this keeps the order of keys and leaves `<` and `&` alone."""
    return json.dumps(
        value, ensure_ascii=ensure_ascii, indent=indent, separators=separators, sort_keys=sort_keys
    )


def _raise_exception(message: str) -> NoReturn:
    raise TemplateError(message)


class _GenerationTag(Extension):
    """`{% generation %}` marks replies for transformers. Here it only opens a scope."""

    tags = {"generation"}  # noqa: RUF012

    def parse(self, parser: Parser) -> nodes.Node:
        line = next(parser.stream).lineno
        body = parser.parse_statements(("name:endgeneration",), drop_needle=True)
        return nodes.Scope(body, lineno=line)


class Sandbox(ImmutableSandboxedEnvironment):
    intercepted_binops = frozenset(("*", "**", "%"))
    concat = staticmethod(budget.joined)

    def __init__(self, date: str) -> None:
        super().__init__(
            trim_blocks=True, lstrip_blocks=True, extensions=[_GenerationTag, loopcontrols]
        )
        today = datetime.fromisoformat(date)
        self.filters["tojson"] = tojson
        self.globals["raise_exception"] = _raise_exception
        self.globals["strftime_now"] = lambda pattern: today.strftime(pattern)
        self.globals["dict"] = _Factory(dict, fromkeys=dict.fromkeys)
        self.globals["namespace"] = _Factory(Namespace)
        # These two would give other ids on every run.
        del self.globals["lipsum"], self.filters["random"]
        for name in budget.GROWING & self.filters.keys():
            self.filters[name] = budget.foreseeing(name, self.filters[name])
        self.filters |= budget.FILTERS
        self.binop_table |= {"*": budget.multiply, "**": budget.power, "%": budget.modulo}

    def metered(self, tree: nodes.Template) -> Any:
        """A template that keeps within the budget."""
        return self.from_string(budget.Metering().visit(tree).set_environment(self))

    def call(self, context: Context, function: Any, /, *args: Any, **keywords: Any) -> Any:
        budget.spend(1)
        for value in (*args, *keywords.values()):
            budget.sized(value)
        name, owner = (
            getattr(function, "__name__", None),
            getattr(getattr(function, "__wrapped__", function), "__self__", None),
        )
        if isinstance(owner, str | int) and name in budget.GROWING:
            given = (*args[:1], owner) if name == "join" else (owner, *args, *keywords.values())
            budget.foresee(name, *given)
        return super().call(context, function, *args, **keywords)

    def getattr(self, obj: Any, attribute: str) -> Any:
        # Most of a template's time goes into these look-ups, whose checks always come out the same.
        kind = type(obj)
        if kind is dict and attribute not in _DICT_ATTRIBUTES:
            return obj[attribute] if attribute in obj else self.undefined(obj=obj, name=attribute)
        if kind is LoopContext and attribute in _LOOP_ATTRIBUTES:
            return getattr(obj, attribute)
        if kind is str and attribute in _TEXT_METHODS:
            return getattr(obj, attribute)
        is_variable = kind is Namespace and not attribute.startswith("_")
        if is_variable and (value := getattr(obj, attribute, None)) is not None:
            return value
        return super().getattr(obj, attribute)


class _Factory:
    """Makes instances without exposing the class, whose unbound methods could change a message."""

    def __init__(self, kind: type, **methods: Any) -> None:
        self._kind = kind
        vars(self).update(methods)

    def __call__(self, /, *args: Any, **keywords: Any) -> Any:
        return self._kind(*args, **keywords)
