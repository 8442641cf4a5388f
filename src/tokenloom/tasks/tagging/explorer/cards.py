"""The cards of a tagger's errors and suspects, for their pages and for the report."""

from __future__ import annotations

from collections.abc import Iterator, Sequence
from functools import partial

import pyarrow as pa
from markupsafe import Markup

from tokenloom.core.errors import plural
from tokenloom.core.rows import Row
from tokenloom.display.markup import element, joined
from tokenloom.display.passage import tag_chip
from tokenloom.explorer.queries.losses import scored_rows
from tokenloom.explorer.subject import Subject
from tokenloom.explorer.views.cards import Cards
from tokenloom.explorer.views.parts import button
from tokenloom.explorer.views.showing import FOLDED, Showing
from tokenloom.tasks.tagging.explorer.ledger import ledger_of
from tokenloom.tasks.tagging.explorer.proposals import Proposal
from tokenloom.tasks.tagging.explorer.sentences import Word
from tokenloom.tasks.tagging.explorer.words import word_passage
from tokenloom.tasks.tagging.scorer import scheme_of
from tokenloom.tasks.tagging.tags import OUTSIDE, Scheme

ERROR_DESCRIPTIONS = {
    "missed": "Entities of which the model tagged no word.",
    "spurious": "Predicted entities that touch no labelled one.",
    "boundary": "Entities that the model began or ended elsewhere.",
    "type": "Entities with the right words and the wrong type.",
}


def scheme_for(subject: Subject) -> Scheme:
    return "iob2" if subject.found_store is None else scheme_of(subject.store)


def error_cards(cards: Cards, found: pa.Table) -> Iterator[Markup]:
    """Of an answer of `queries.errors`."""
    scored = scored_rows(cards.subject.run, found["example"].to_pylist())
    for error, (example, rows) in zip(found.to_pylist(), scored, strict=True):
        showing = Showing(picks=partial(_is_within, error["start"], error["stop"]))
        yield cards.scored(
            example, rows, showing, title=joined([error["text"], tag_chip(error["type"])])
        )


def suspect_cards(cards: Cards, listed: Sequence[Proposal]) -> Iterator[Markup]:
    subject = cards.subject
    scored = scored_rows(subject.run, [each.suspect["example"] for each in listed])
    for (suspect, start, words, tags), (example, rows) in zip(listed, scored, strict=True):
        number, stop, answer = subject.number_of(example, rows), start + len(tags), None
        if number is not None and ledger_of(subject).sentence(number).tags[start:stop] == tags:
            answer = element("span", "tl-verdict", "Accepted")
        elif number is not None and cards.has_controls:
            answer = button("Accept", "accept", number, start, tags, classes="tl-primary")
        proposed = [Word(start + n, text, [], tags[n]) for n, text in enumerate(words)]
        said = f"{_reasons(suspect)} Suggested{', as no entity' * (set(tags) == {OUTSIDE})}:"
        shown = element("div", "", element("div", "tl-side", said), word_passage(proposed, FOLDED))
        showing = Showing(picks=partial(_is_within, start, stop))
        under = element("div", "tl-proposal", shown, answer)
        yield cards.scored(example, rows, showing, under, title=" ".join(words))


def _is_within(start: int, stop: int, token: Row) -> bool:
    return bool(start <= token["word_id"] < stop)


def _reasons(word: Row) -> str:
    reasons, text = [], f"“{word['word']}”"
    if word["prediction"] != word["label"]:
        reasons.append(
            f"The model says {word['prediction']} of {text}, {word['confidence']:.1%} sure."
        )
    if word["otherwise"]:
        uses = plural(word["same"] + word["otherwise"], "other use")
        reasons.append(f"{text} is labelled otherwise in {word['otherwise']:,} of {uses}.")
    if word["ill_formed"]:
        reasons.append("Its tag and its neighbour's cannot stand together.")
    return " ".join(reasons)
