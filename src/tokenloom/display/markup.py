"""Building HTML. Whatever is not already `Markup` is escaped, so users' text stays text."""

from collections.abc import Iterable, Sequence
from functools import cache
from importlib.resources import files

from markupsafe import Markup, escape

_EMPTY = "br", "img", "meta"


def element(tag: str, classes: str = "", /, *children: object, **attributes: object) -> Markup:
    """Make an HTML element, in which text stays text.

    Args:
        tag: Such as "span".
        classes: Its CSS classes.
        *children: Text, which is escaped, or other elements. None is left out.
        **attributes: `data_pick=1` gives `data-pick="1"`. None is left out.

    Returns:
        The markup.
    """
    stated = {"class": classes or None, **attributes}
    spelled = "".join(
        f' {name.replace("_", "-")}="{escape(value)}"'
        for name, value in stated.items()
        if value is not None
    )
    return Markup(f"<{tag}{spelled}>{joined(children)}{'' if tag in _EMPTY else f'</{tag}>'}")


def joined(parts: Iterable[object]) -> Markup:
    return Markup().join(escape(part) for part in parts if part is not None)


def table(headings: Sequence[object], rows: Iterable[Sequence[object]]) -> Markup:
    """Numbers are aligned on the right, as are the headings above them."""
    rows = list(rows)
    sides = [
        "tl-number" if any(type(row[n]) in (int, float) for row in rows) else ""
        for n in range(len(headings))
    ]
    head = element("tr", "", *map(element, ["th"] * len(sides), sides, headings))
    body = (
        element("tr", "", *map(element, ["td"] * len(sides), sides, map(figure, row)))
        for row in rows
    )
    parts = element("thead", "", head), element("tbody", "", *body)
    return element("div", "tl-scroll", element("table", "tl-table", *parts))


def figure(value: object) -> object:
    if type(value) is float:
        return f"{value:,.3f}"
    return f"{value:,}" if type(value) is int else value


@cache
def style() -> Markup:
    """Its colours are translucent, so that they suit a light page and a dark one."""
    return element("style", "", Markup(files(__package__).joinpath("style.css").read_text("utf-8")))
