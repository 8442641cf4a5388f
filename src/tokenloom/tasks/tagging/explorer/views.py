"""A tagger's metrics, cards and pages."""

from __future__ import annotations

import re
from collections.abc import Iterator, Mapping
from dataclasses import replace
from typing import Any

import pyarrow as pa
from markupsafe import Markup

from tokenloom.core.rows import Row
from tokenloom.core.spec import Lazy
from tokenloom.display.cards import card
from tokenloom.display.markup import joined, table
from tokenloom.display.passage import passage, tag_chip
from tokenloom.explorer.queries.database import sql
from tokenloom.explorer.subject import Subject
from tokenloom.explorer.task_views import Choose, Mark, Page, TaskViews
from tokenloom.explorer.views.parts import bar, heading, tiles
from tokenloom.explorer.views.scored import scored_tokens, shaded_passage
from tokenloom.scoring.run import Run
from tokenloom.store.store import Store
from tokenloom.tasks.tagging.tags import OUTSIDE

_FIRST_PIECE = "qualify position = min(position) over (partition by example, word_id)"
_WORD = re.compile(r"[^\s.,;:!?()\[\]{}\"“”]+(?:[.,:][^\s.,;:!?()\[\]{}\"“”]+)*|\S")
_RATES = "precision", "recall", "f1"


class TaggingViews(TaskViews):
    loss_keys = "token", "label"
    unit = "words"
    main_metric = "f1", "F1"
    pages = (
        Page("Run", "Errors", "error", Lazy(f"{__package__}.errors_page:errors")),
        Page("Run", "Suspects", "edit_note", Lazy(f"{__package__}.suspects_page:suspects")),
        Page(
            "Model", "Embeddings", "scatter_plot", Lazy(f"{__package__}.embeddings_page:embeddings")
        ),
    )
    probe_inputs = (("Sentence", "line"),)
    probe_options = "max_length", "labels"

    def define_views(self, run: Run, connection: Any) -> None:
        """`words` has each word's first piece."""
        (labelled,) = connection.execute("select count(label) from tokens").fetchone()
        firsts = _FIRST_PIECE if labelled != run.metrics["words"] else ""
        connection.execute(f"create view words as from tokens where label is not null {firsts}")

    def changes(self, before: Run, after: Run) -> pa.Table:
        wrong = "select example, word_id from words where label != prediction"
        query = """
            select example, count(*) filter (b.word_id is null) as fixed,
                count(*) filter (a.word_id is null) as broken
            from a full join b using (example, word_id) group by example"""
        return sql(before, query, a=sql(before, wrong), b=sql(after, wrong))

    def figures(self, run: Run) -> Mapping[str, object]:
        metrics, others = run.metrics, ("precision", "recall", "word_accuracy", "words")
        figures = {"F1, strict": metrics["f1"], "F1, lenient": metrics["lenient"]["f1"]}
        return figures | {name.replace("_", " ").capitalize(): metrics[name] for name in others}

    def details(self, run: Run, choose: Choose) -> Iterator[Markup]:
        yield heading(
            "By type", "Strictly, only B- opens an entity. Leniently, a stray I- does too.", 3
        )
        yield _by_type(run, choose("Entities", ["strict", "lenient"]))
        yield heading("Errors by kind", level=3)
        yield tiles({kind.title(): count for kind, count in run.metrics["errors"].items()})

    def card(
        self, subject: Subject, example: Row, rows: list[Row], mark: Mark | None
    ) -> tuple[str, Markup]:
        return shaded_passage(subject, example, rows, mark)

    def probe_record(self, store: Store, *typed: str) -> Row | None:
        words = words_of(typed[0])
        return (
            {"tokens": words, "tags": (store.label_names or [])[:1] * len(words)} if words else None
        )

    def prediction(self, subject: Subject, example: Row, rows: list[Row]) -> Markup:
        words = {row["position"]: row for row in rows if row["label"] is not None}
        tokens = [
            replace(
                token,
                loss=None,
                prediction=None,
                tag=words.get(token.position, {}).get("prediction"),
            )
            for token in scored_tokens(subject, example, rows)
        ]
        tagged = [word for word in words.values() if word["prediction"] != OUTSIDE]
        lines = (
            [word["word"], tag_chip(word["prediction"]), word["confidence"]] for word in tagged
        )
        listed = table(["Word", "Tag", "Confidence"], lines) if tagged else None
        return joined([card("Prediction", (), passage(tokens)), listed])


def words_of(text: str) -> list[str]:
    """Split at spaces, and around punctuation that is not inside a word."""
    return _WORD.findall(text)


def _by_type(run: Run, mode: str) -> Markup:
    report = run.metrics[mode]
    named = [*((tag_chip(kind), own) for kind, own in report["types"].items()), ("All", report)]
    rows = (
        [name, *(own[rate] for rate in _RATES), bar(own["f1"]), own["support"]]
        for name, own in named
    )
    return table(["Type", "Precision", "Recall", "F1", "", "Entities"], rows)
