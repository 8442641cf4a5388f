"""The small things that pages are made of."""

from collections.abc import Mapping, Sequence
from importlib.resources import files

from markupsafe import Markup

from tokenloom.display import markup
from tokenloom.display.markup import element, figure, joined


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


def tiles(figures: Mapping[str, object]) -> Markup:
    each = (
        element("div", "tl-tile", element("span", "", name), element("b", "", figure(value)))
        for name, value in figures.items()
    )
    return element("div", "tl-tiles", *each)


def bar(share: float) -> Markup:
    return element("div", "tl-bar", element("i", style=f"width:{share:.1%}"))


def columns(names: Sequence[str], counts: Sequence[int]) -> Markup:
    tallest = max([1, *counts])
    each = (
        element(
            "div",
            "",
            element("b", "", figure(count)),
            element("i", style=f"height:{count / tallest * 150:.0f}px"),
            element("span", "", name),
        )
        for name, count in zip(names, counts, strict=True)
    )
    return element("div", "tl-columns", *each)
