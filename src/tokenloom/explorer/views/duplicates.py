"""Records that repeat, and pairs that nearly do."""

from __future__ import annotations

from collections.abc import Iterator

import pyarrow as pa
from markupsafe import Markup

from tokenloom.display.markup import element
from tokenloom.display.tokens import ids_and_labels
from tokenloom.explorer.queries.duplicates import differences
from tokenloom.explorer.views.cards import Cards, side_by_side
from tokenloom.explorer.views.parts import link, tiles
from tokenloom.explorer.views.showing import FOLDED, Showing
from tokenloom.store.store import Store


def repeated_cards(cards: Cards, found: pa.Table) -> Iterator[Markup]:
    """Of an answer of `queries.exact_duplicates`."""
    store = cards.subject.store
    for row in found.to_pylist():
        first, *others = row["examples"]
        places = (link("example", {"n": n}, "{file}:{line}".format(**store[n])) for n in others)
        more = " and more" * (row["copies"] > len(row["examples"]))
        also = element("div", "tl-side", "Also at ", Markup(", ").join(places), f"{more}.")
        yield cards.of_store(first, FOLDED, also, title=f"{row['copies']:,} copies")


def near_cards(cards: Cards, found: pa.Table) -> Iterator[Markup]:
    """Of an answer of `queries.near_duplicates`, with what differs underlined."""
    store = cards.subject.store
    for row in found.to_pylist():
        numbers = row["first"], row["second"]
        own, other = differences(*(ids_and_labels(store, store[n])[0] for n in numbers))
        start = min(own | other, default=None)
        titles = "Stays", f"{row['similarity']:.0%} alike"
        yield side_by_side(
            *(
                cards.of_store(number, Showing(120, positions, around=start), title=title)
                for number, positions, title in zip(numbers, (own, other), titles, strict=True)
            )
        )


def surplus_tiles(store: Store, exact: int, near: int | None = None) -> Markup:
    """`exact` and `near` count the records that repeat an earlier one."""
    records = len(store.group_offsets) - 1
    figures: dict[str, object] = {"Records": records, "Exact repeats": exact}
    figures |= {} if near is None else {"Near repeats": near}
    return tiles(figures | {"Surplus": f"{(exact + (near or 0)) / max(records, 1):.1%}"})
