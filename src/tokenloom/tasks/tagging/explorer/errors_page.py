"""A tagger's errors, by kind."""

from __future__ import annotations

from functools import partial
from typing import Any

from tokenloom.display.markup import element, joined
from tokenloom.display.passage import tag_chip
from tokenloom.explorer import queries
from tokenloom.explorer.pages.widgets import choice, paging, show
from tokenloom.explorer.subject import Subject
from tokenloom.explorer.views.parts import heading
from tokenloom.explorer.views.scored import scored_card, scored_rows
from tokenloom.tasks.tagging.scorer import scheme_of

_KINDS = {
    "missed": "Entities of which the model tagged no word.",
    "spurious": "Predicted entities that touch no labelled one.",
    "boundary": "Entities that the model began or ended elsewhere.",
    "type": "Entities with the right words and the wrong type.",
}


def errors(subject: Subject) -> None:
    run, counts = subject.run, subject.run.metrics["errors"]
    show(heading("Errors", "Entities, read strictly, from the sentences of highest loss first."))
    kind = choice(
        "Kind", list(_KINDS), format_func=lambda kind: f"{kind.title()} · {counts[kind]:,}"
    )
    show(element("p", "tl-about", _KINDS[kind]))
    scheme = "iob2" if subject.found_store is None else scheme_of(subject.store)
    with paging(
        partial(queries.errors, run, kind, scheme=scheme), kind, noun="such errors"
    ) as rows:
        scored = scored_rows(subject, rows["example"].to_pylist())
        for error, (example, tokens) in zip(rows.to_pylist(), scored, strict=True):
            title = joined([error["text"], " ", tag_chip(error["type"])])
            show(scored_card(subject, example, tokens, partial(_within, error), title))


def _within(error: dict[str, Any], token: dict[str, Any]) -> bool:
    return bool(error["start"] <= token["word_id"] < error["stop"])
