"""A tagger's metrics, cards and pages."""

from __future__ import annotations

import re
from collections.abc import Iterator, Mapping, Sequence
from types import MappingProxyType
from typing import Any

from markupsafe import Markup

from tokenloom.core.records import Record
from tokenloom.core.rows import Row
from tokenloom.core.spec import Lazy
from tokenloom.display.cards import card
from tokenloom.display.markup import element, figure, joined, table
from tokenloom.display.passage import tag_chip
from tokenloom.explorer.subject import Subject
from tokenloom.explorer.task_views import Choose, Page, TaskViews
from tokenloom.explorer.views.cards import Cards
from tokenloom.explorer.views.legends import Key
from tokenloom.explorer.views.losses import loss_in_words
from tokenloom.explorer.views.parts import bar, heading, link
from tokenloom.explorer.views.showing import WHOLE, Showing
from tokenloom.scoring.run import Run
from tokenloom.store.store import Store
from tokenloom.tasks.tagging.explorer.cards import (
    ERROR_DESCRIPTIONS,
    error_cards,
    scheme_for,
    suspect_cards,
)
from tokenloom.tasks.tagging.explorer.errors import errors
from tokenloom.tasks.tagging.explorer.proposals import proposals
from tokenloom.tasks.tagging.explorer.sentences import Word, scored_words, stored_words
from tokenloom.tasks.tagging.explorer.words import (
    SCORED_KEYS,
    STORED_KEYS,
    sentence_body,
    word_passage,
)
from tokenloom.tasks.tagging.tags import OUTSIDE

_BY_TYPE = (
    "Click one for its errors. Strictly, only B- opens an entity. Leniently, a stray I- does too."
)
_FIRST_PIECE = "qualify position = min(position) over (partition by example, word_id)"
_WORD = re.compile(r"[^\s.,;:!?()\[\]{}\"“”]+(?:[.,:][^\s.,;:!?()\[\]{}\"“”]+)*|\S")
_RATES = "precision", "recall", "f1"


def _part(name: str) -> Lazy:
    return Lazy(f"{__package__}.{name}")


class TaggingViews(TaskViews):
    loss_keys = "token", "label"
    unit = "words"
    costs = "select example, word_id as part, 1 as cost from words where label != prediction"
    labels = "select example, word_id as part, label from words where label != 'O'"
    contents = """
        select example, hash(list((word_id, word) order by word_id)) as content
        from words group by example"""
    main_metric = "f1", "F1"
    legend = "Point at a word for its loss, and click it to correct its label."
    pages = (
        Page("Run", "Errors", "error", _part("pages:errors")),
        Page("Run", "Suspects", "edit_note", _part("pages:suspects")),
        Page("Model", "Embeddings", "scatter_plot", _part("embeddings_page:embeddings")),
        Page("Mend", "Corrections", "spellcheck", _part("corrections_page:corrections")),
    )
    actions = MappingProxyType({n: _part(f"editing:{n}") for n in ("accept", "undo", "edit")})
    probe_inputs = (("Sentence", "line"),)
    probe_options = "max_length", "labels", "language", "special_tokens"

    def define_views(self, run: Run, connection: Any) -> None:
        """`words` has each word's first piece."""
        (labelled,) = connection.execute("select count(label) from tokens").fetchone()
        firsts = _FIRST_PIECE if labelled != run.metrics["words"] else ""
        connection.execute(f"create view words as from tokens where label is not null {firsts}")

    def figures(self, run: Run) -> Mapping[str, object]:
        metrics, others = run.metrics, ("precision", "recall", "word_accuracy", "words")
        figures = {"F1, strict": metrics["f1"], "F1, lenient": metrics["lenient"]["f1"]}
        return figures | {name.replace("_", " ").capitalize(): metrics[name] for name in others}

    def details(self, run: Run, choose: Choose) -> Iterator[Markup]:
        yield heading("By type", _BY_TYPE, 3)
        yield _by_type(run, choose("Entities", ["strict", "lenient"]))
        counts = run.metrics["errors"].items()
        kinds = (link("errors", {"kind": kind}, figure(n), f" {kind}") for kind, n in counts)
        yield element("div", "tl-side", "Errors: ", Markup(", ").join(kinds))

    def reported(self, cards: Cards, count: int) -> Iterator[Markup]:
        run, scheme = cards.subject.run, scheme_for(cards.subject)
        for kind, about in ERROR_DESCRIPTIONS.items():
            if len(found := errors(run, kind, scheme=scheme, limit=count).rows):
                yield heading(f"Errors: {kind}", about)
                yield from error_cards(cards, found)
        if listed := proposals(run, scheme)[:count]:
            yield heading("Suspects", "Entities whose labels are likely wrong.")
            yield from suspect_cards(cards, listed)

    def card(
        self, subject: Subject, example: Row, rows: list[Row], showing: Showing
    ) -> tuple[str, Markup]:
        number, marked = subject.number_of(example, rows), showing.underlined(rows)
        body = sentence_body(subject, number, scored_words(rows), showing, marked)
        return loss_in_words(example), body

    def stored_card(self, subject: Subject, number: int, example: Row, showing: Showing) -> Markup:
        words = stored_words(subject.store, example)
        return sentence_body(subject, number, words, showing, showing.underlined())

    def keys(self, store: Store | None, *, scored: bool) -> Sequence[Key]:
        return SCORED_KEYS if scored else STORED_KEYS

    def probe_texts(self, store: Store, example: Row, record: Record | None) -> Sequence[str]:
        return [" ".join(example["words"])]

    def probe_record(self, store: Store, *typed: str) -> Row | None:
        words = _typed_words(typed[0])
        return (
            {"tokens": words, "tags": (store.label_names or [])[:1] * len(words)} if words else None
        )

    def prediction(self, subject: Subject, example: Row, rows: list[Row]) -> Markup:
        words = [Word(w.number, w.text, [], w.prediction) for w in scored_words(rows) if w.label]
        tagged = [row for row in rows if row["label"] and row["prediction"] != OUTSIDE]
        lines = (
            [word["word"], tag_chip(word["prediction"]), word["confidence"]] for word in tagged
        )
        listed = table(["Word", "Tag", "Confidence"], lines) if tagged else None
        return joined([card("Prediction", (), word_passage(words, WHOLE)), listed])


def _typed_words(text: str) -> list[str]:
    """Split at spaces, and around punctuation that is not inside a word."""
    return _WORD.findall(text)


def _by_type(run: Run, mode: str) -> Markup:
    report = run.metrics[mode]
    types = ((link("errors", {"type": k}, tag_chip(k)), own) for k, own in report["types"].items())
    named = [*types, ("All", report)]
    rows = (
        [name, *(own[rate] for rate in _RATES), bar(own["f1"]), own["support"]]
        for name, own in named
    )
    return table(["Type", "Precision", "Recall", "F1", "", "Entities"], rows)
