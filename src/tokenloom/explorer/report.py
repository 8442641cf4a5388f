"""One HTML file to send to a colleague. It loads nothing and runs nothing."""

from __future__ import annotations

import os
import re
from collections.abc import Iterator

from markupsafe import Markup

from tokenloom.core.errors import UsageError
from tokenloom.display.markup import element, joined
from tokenloom.explorer import queries
from tokenloom.explorer.queries.duplicates import surplus
from tokenloom.explorer.subject import Subject
from tokenloom.explorer.task_views import views_of
from tokenloom.explorer.views import comparing, duplicates
from tokenloom.explorer.views.batches import batch_parts, usual_length
from tokenloom.explorer.views.cards import Cards, side_by_side
from tokenloom.explorer.views.losses import loss_table
from tokenloom.explorer.views.metrics import metrics_parts
from tokenloom.explorer.views.overview import findings_table, overview
from tokenloom.explorer.views.parts import heading, style
from tokenloom.explorer.views.showing import Showing
from tokenloom.store.files import local_path, write_whole

_EXAMPLES, _FEW, _FINDINGS = 50, 10, 200
_NEAR_UP_TO = 100_000
# A file has no page on which to open an example, so its cards show more.
_LONG = Showing(most=1000)
_POLICY = "default-src 'none'; style-src 'unsafe-inline'; img-src data:; media-src data:"
_PAGE = Markup(
    ":root { color-scheme: light dark; } "
    "body { font: 15px/1.5 system-ui, sans-serif; "
    "max-width: 1080px; margin: 40px auto; padding: 0 20px; } "
    "h2.tl-title { margin-top: 40px; }"
)


def write_report(subject: Subject, out: str | os.PathLike[str]) -> None:
    path = local_path(out)
    if path.is_file() and path.suffix.lower() not in (".html", ".htm"):
        raise UsageError(f"{out} exists and is not a page. Choose a name that ends in .html.")
    head = (
        element("meta", charset="utf-8"),
        element("meta", http_equiv="Content-Security-Policy", content=_POLICY),
        element("meta", name="viewport", content="width=device-width, initial-scale=1"),
        element("title", "", f"{subject.name} · tokenloom"),
        element("style", "", _PAGE),
        style(),
    )
    cards = Cards(subject, has_controls=False)
    parts = [
        *(_of_run(cards) if subject.found_run else ()),
        *(_compared(cards, subject.compare) if subject.compare else ()),
        *(_of_store(cards) if subject.found_store is not None else ()),
    ]
    # Links lead to the app's pages. Users' quotes are escaped, so this finds nothing of theirs.
    body = Markup(re.sub(' href="[^"]*"', "", joined(parts)))
    page = element("html", "", element("head", "", *head), element("body", "", body), lang="en")
    write_whole(path, f"<!doctype html>\n{page}\n".encode(errors="replace"))


def _of_run(cards: Cards) -> Iterator[Markup]:
    run, views = cards.subject.run, views_of(cards.subject.task)
    yield from metrics_parts(run, lambda label, options: options[0])
    worst = queries.ranked(run, views.orders[0], limit=_EXAMPLES).rows["example"].to_pylist()
    yield heading(f"The {len(worst)} worst examples", views.legend) + cards.legend(scored=True)
    yield from cards.of_run(worst, _LONG)
    for key in views.loss_keys:
        yield heading(f"Loss by {key}")
        yield loss_table(cards.subject, queries.loss_by(run, key, limit=2 * _FEW), key, "sum")
    yield from views.reported(cards, _FEW)


def _compared(cards: Cards, other: str) -> Iterator[Markup]:
    before, after = comparing.in_order(cards.subject, Subject.open(other))
    counts, summary = comparing.comparison(before, after)
    yield heading("Compare") + summary
    for kind in filter(counts.get, counts):
        found = queries.changes(before.run, after.run, kind, limit=_FEW).rows
        yield heading(f"The most {kind}", level=3)
        sides = Cards(before, has_controls=False), Cards(after, has_controls=False)
        yield from comparing.changed_cards(*sides, found)


def _of_store(cards: Cards) -> Iterator[Markup]:
    store = cards.subject.store
    yield overview(store)
    if len(found := queries.findings(store)):
        yield heading("Findings", f"{min(len(found), _FINDINGS):,} of {len(found):,}.")
        yield findings_table(found.slice(0, _FINDINGS))
    if not len(store):
        return
    firsts = range(min(len(store), _FEW if cards.subject.found_run else _EXAMPLES))
    yield heading("The first examples") + cards.legend(scored=False)
    for numbers in dict.fromkeys(map(store.beside, firsts)):
        yield side_by_side(*(cards.of_store(number, _LONG) for number in numbers))
    yield from _duplicates(cards)
    yield heading("The first batch")
    yield from batch_parts(store, {"seq_len": usual_length(store), "batch_size": 2}, 0)


def _duplicates(cards: Cards) -> Iterator[Markup]:
    store = cards.subject.store
    has_near = store.spec.words_in is not None and len(store) <= _NEAR_UP_TO
    near = queries.near_duplicates(store)[0] if has_near else None
    yield heading("Duplicates", None if has_near else "Near ones were not looked for.")
    yield duplicates.surplus_tiles(store, surplus(store), None if near is None else len(near))
    yield from duplicates.repeated_cards(cards, queries.exact_duplicates(store, limit=_FEW).rows)
    if near is not None:
        yield from duplicates.near_cards(cards, near.slice(0, _FEW))
