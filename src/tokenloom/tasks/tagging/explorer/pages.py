"""A tagger's errors by kind, and its likely label errors."""

from __future__ import annotations

from collections import Counter
from functools import partial
from typing import Any

import pyarrow as pa
import pyarrow.compute as pc

from tokenloom.core.errors import plural
from tokenloom.display.markup import element
from tokenloom.explorer.pages import url
from tokenloom.explorer.pages.widgets import paging, remembered, row, show
from tokenloom.explorer.subject import Subject
from tokenloom.explorer.views.cards import Cards
from tokenloom.explorer.views.parts import heading, link
from tokenloom.tasks.tagging.explorer import errors as queries
from tokenloom.tasks.tagging.explorer.cards import (
    ERROR_DESCRIPTIONS,
    error_cards,
    scheme_for,
    suspect_cards,
)
from tokenloom.tasks.tagging.explorer.ledger import ledger_of
from tokenloom.tasks.tagging.explorer.proposals import proposals


def errors(subject: Subject) -> None:
    run, scheme, cards = subject.run, scheme_for(subject), Cards(subject)
    show(heading("Errors", "Entities, read strictly, from the sentences of highest loss first."))
    with row():
        types = list(run.metrics["strict"]["types"])
        wanted = url.select("Type", "type", types, placeholder="Any", width=180)
        counts, found = run.metrics["errors"], None
        if wanted:
            find = partial(queries.errors_of_type, run, wanted, scheme)
            found = remembered(subject, find, "errors", wanted)
            counts = Counter(found["kind"].to_pylist())
        first = next(filter(counts.get, ERROR_DESCRIPTIONS), None)
        kind = url.choice(
            "Kind",
            [*ERROR_DESCRIPTIONS],
            first,
            format_func=lambda k: f"{k.title()} · {counts[k]:,}",
        )
    show(
        element("p", "tl-about", ERROR_DESCRIPTIONS[kind]),
        cards.legend(scored=True, marked="the entity"),
    )
    source: Any = partial(queries.errors, run, kind, scheme=scheme)
    with paging(
        source if found is None else found.filter(pc.field("kind") == kind), "such errors"
    ) as rows:
        show(*error_cards(cards, rows))


def suspects(subject: Subject) -> None:
    about = "Labels that are likely wrong. Accept a suggestion, or click any word to correct it."
    show(heading("Suspects", about))
    if subject.found_store is not None:
        so_far = f"{plural(len(ledger_of(subject)), 'correction')} so far.   "
        show(element("div", "tl-side", so_far, link("corrections", {}, "List and apply them")))
    listed = remembered(subject, partial(proposals, subject.run, scheme_for(subject)), "suspects")
    cards = Cards(subject)
    show(cards.legend(scored=True, marked="the suspect"))
    with paging(pa.table({"row": range(len(listed))}), "likeliest suspects") as rows:
        show(*suspect_cards(cards, [listed[n] for n in rows["row"].to_pylist()]))
