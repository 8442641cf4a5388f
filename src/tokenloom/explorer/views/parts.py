"""The small things that pages are made of."""

import json
import warnings
from collections.abc import Callable, Mapping, Sequence
from importlib.resources import files
from typing import TypeVar
from urllib.parse import urlencode

from markupsafe import Markup

from tokenloom.core.errors import TokenloomWarning
from tokenloom.display import markup
from tokenloom.display.markup import element, figure, joined
from tokenloom.display.passage import visible

T = TypeVar("T")


def style() -> Markup:
    own = Markup(files(__package__).joinpath("style.css").read_text("utf-8"))
    return markup.style() + element("style", "", own)


def heading(title: str, about: str | None = None, level: int = 2) -> Markup:
    return joined(
        [element(f"h{level}", "tl-title", title), about and element("p", "tl-about", about)]
    )


def note(message: str) -> Markup:
    """The lines after the first give the way out."""
    first, *rest = message.split("\n")
    return element(
        "div", "tl-note", element("div", "", first), *(element("code", "", line) for line in rest)
    )


def with_warnings(compute: Callable[[], T]) -> tuple[T, list[Markup]]:
    """Its answer, and a note of each warning that it gave."""
    with warnings.catch_warnings(record=True, action="always") as caught:
        answer = compute()
    return answer, [note(str(w.message)) for w in caught if w.category is TokenloomWarning]


def tiles(figures: Mapping[str, object]) -> Markup:
    each = (
        element("div", "tl-tile", element("span", "", name), element("b", "", figure(value)))
        for name, value in figures.items()
    )
    return element("div", "tl-tiles", *each)


def bar(share: float) -> Markup:
    return element("div", "tl-bar", element("i", style=f"width:{share:.1%}"))


def columns(names: Sequence[str], counts: Sequence[int], addresses: Sequence[str]) -> Markup:
    """A histogram, whose bars are links."""
    tallest = max([1, *counts])
    each = (
        element(
            "a",
            "",
            element("b", "", figure(count)),
            element("i", style=f"height:{count / tallest * 110:.0f}px"),
            element("span", "", name),
            href=leads_to,
            data_go="",
        )
        for name, count, leads_to in zip(names, counts, addresses, strict=True)
    )
    return element("div", "tl-columns", *each)


def code(text: str) -> Markup:
    return element("div", "tl-code", text)


def piece_chip(text: str) -> Markup:
    return element("span", "tl-piece", visible(text))


def shortened(value: object, most: int = 80) -> str:
    text = value if isinstance(value, str) else json.dumps(value, ensure_ascii=False, default=str)
    return text if len(text) <= most else f"{text[: most - 1]}…"


def address(page: str, state: Mapping[str, object]) -> str:
    """A value that is None is left out, and one that is a list is repeated."""
    query = urlencode({name: v for name, v in state.items() if v is not None}, doseq=True)
    return f"{page}?{query}" if query else page


def link(page: str, state: Mapping[str, object], *children: object, **more: object) -> Markup:
    """To a page of the app, by its title in lower case with hyphens."""
    return element("a", "", *children, href=address(page, state), data_go="", **more)


def button(text: str, action: str, *arguments: object, classes: str = "") -> Markup:
    """`action` is "mark", or one of the task's own. The arguments travel as JSON."""
    return element("button", classes, text, data_act=json.dumps([action, *arguments]))
