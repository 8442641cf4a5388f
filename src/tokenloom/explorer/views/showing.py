"""How much of an example a card shows, and what it underlines."""

from __future__ import annotations

from collections.abc import Callable, Collection
from dataclasses import dataclass, replace

from markupsafe import Markup

from tokenloom.core.examples import IGNORE
from tokenloom.core.rows import Row
from tokenloom.display.cards import side_lines
from tokenloom.display.markup import element, joined
from tokenloom.display.passage import passage
from tokenloom.display.tokens import Token, ids_and_labels, tokens_of
from tokenloom.store.store import Store


@dataclass(frozen=True)
class Showing:
    """A longer example is folded to `most` tokens, around the first underlined one or label."""

    most: int = 200
    positions: Collection[int] = ()
    """Of the tokens to underline."""
    picks: Callable[[Row], bool] | None = None
    """Chooses more to underline, by their rows in the run."""
    around: int | None = None
    """The position to fold around, if another is wanted."""
    has_controls: bool = True

    def underlined(self, rows: Collection[Row] = ()) -> set[int]:
        picked = (row["position"] for row in rows if self.picks and self.picks(row))
        return {*self.positions, *picked}


FOLDED = Showing()
WHOLE = Showing(most=200_000)


def shown_tokens(
    store: Store, example: Row, showing: Showing, rows: Collection[Row] = ()
) -> list[Token]:
    underlined, labels = showing.underlined(rows), ids_and_labels(store, example)[1]
    first_label = next((n for n, label in enumerate(labels) if label != IGNORE), 0)
    focus = min(underlined, default=first_label) if showing.around is None else showing.around
    # What follows it says more than what went before.
    tokens = tokens_of(store, example, showing.most, focus + showing.most // 5)
    return [replace(token, marked=token.position in underlined) for token in tokens]


def stored_passage(store: Store, example: Row, showing: Showing) -> Markup:
    lines = (element("div", "tl-side", line) for line in side_lines(store, example))
    return joined([passage(shown_tokens(store, example, showing), example["total_length"]), *lines])
