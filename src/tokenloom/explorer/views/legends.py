"""What the colours and marks on cards mean."""

from __future__ import annotations

from collections.abc import Iterable

from markupsafe import Markup

from tokenloom.display.markup import element
from tokenloom.display.passage import heat
from tokenloom.store.store import Store

Key = tuple[Markup, str]
"""A sample, and what it says."""


def sample(classes: str, text: str = "abc", style: str | None = None) -> Markup:
    return element("span", f"tl-sample {classes}", text, style=style)


NO_LOSS: Key = sample(""), "no loss"
SPECIAL: Key = sample("tl-special", "<s>"), "special token"
SIGNS: Key = sample("", "·↵"), "space, line end"
HEAT: Key = (
    Markup().join(sample("tl-heat", str(loss), heat(loss)) for loss in (0, 1, 4, 12)),
    "loss",
)
PLAIN = SPECIAL, SIGNS


def keys_of(store: Store | None) -> tuple[Key, ...]:
    """For a store's tokens."""
    if store is None or (store.label_names and store.schema.labels_stand_apart):
        return PLAIN
    if store.label_names:
        return (sample("tl-typed", style="--hue:215"), "coloured by its label"), NO_LOSS, *PLAIN
    return (sample("tl-labelled"), "carries loss"), NO_LOSS, *PLAIN


def legend(keys: Iterable[Key], marked: str | None = None) -> Markup:
    """`marked` says why tokens are underlined, if any are."""
    every = [*keys, *([(sample("tl-underlined"), marked)] if marked else [])]
    return element("div", "tl-legend", *(element("span", "", *key) for key in every))
