"""A classifier in the explorer."""

from __future__ import annotations

from collections.abc import Iterator, Mapping

from markupsafe import Markup

from tokenloom.core.rows import Row
from tokenloom.display.cards import MOST_TOKENS
from tokenloom.display.markup import element, table
from tokenloom.display.passage import passage, tag_chip
from tokenloom.display.tokens import Token, tokens_of
from tokenloom.explorer.subject import Subject
from tokenloom.explorer.task_views import Choose, Mark, TaskViews
from tokenloom.explorer.views.parts import bar, heading
from tokenloom.scoring.run import Run
from tokenloom.store.store import Store
from tokenloom.tasks.classification.records import LabelledText, as_row


class ClassificationViews(TaskViews):
    orders = "total loss", "random"
    cost = "(label != prediction)::int"
    loss_keys = ()
    main_metric = "accuracy", "Accuracy"
    legend = "The worst are those whose label the model finds least likely."
    probe_inputs = ("Text", "lines"), ("Second text, for a pair", "lines")
    probe_options = "task", "labels", "special_tokens", "max_length"

    def figures(self, run: Run) -> Mapping[str, object]:
        names = {
            "Accuracy": "accuracy",
            "Macro F1": "macro_f1",
            "Loss": "loss",
            "Labelled": "labelled",
        }
        return {name: run.metrics[key] for name, key in names.items()}

    def details(self, run: Run, choose: Choose) -> Iterator[Markup]:
        rows = (
            [
                tag_chip(name),
                own["precision"],
                own["recall"],
                own["f1"],
                bar(own["f1"]),
                own["support"],
            ]
            for name, own in run.metrics["classes"].items()
        )
        yield heading("By label", level=3)
        yield table(["Label", "Precision", "Recall", "F1", "", "Examples"], rows)

    def card(
        self, subject: Subject, example: Row, rows: list[Row], mark: Mark | None
    ) -> tuple[str, Markup]:
        if stored := subject.stored(example, rows):
            tokens = tokens_of(subject.store, stored, MOST_TOKENS // 2)
        else:
            tokens = [Token(row["position"], row["token"]) for row in rows]
        labelled = (
            () if example["label"] is None else ("labelled ", tag_chip(example["label"]), " ")
        )
        predicted = (
            "predicted ",
            tag_chip(example["prediction"]),
            f" {example['confidence']:.1%} sure",
        )
        body = passage(tokens, example["length"]) + element("div", "tl-side", *labelled, *predicted)
        if example["label"] is None:
            return "no label", body
        return "right" if example["label"] == example["prediction"] else "wrong", body

    def probe_record(self, store: Store, *typed: str) -> Row:
        texts = [text for text in typed if text.strip()] or list(typed[:1])
        return as_row(LabelledText(texts, None))
