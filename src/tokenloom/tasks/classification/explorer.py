"""A classifier in the explorer."""

from __future__ import annotations

from collections.abc import Iterator, Mapping, Sequence

from markupsafe import Markup

from tokenloom.core.records import Record
from tokenloom.core.rows import Row
from tokenloom.display.markup import element, table
from tokenloom.display.passage import passage, tag_chip
from tokenloom.display.tokens import Token
from tokenloom.explorer.subject import Subject
from tokenloom.explorer.task_views import Choose, TaskViews
from tokenloom.explorer.views.parts import bar, heading, link
from tokenloom.explorer.views.showing import Showing, shown_tokens
from tokenloom.scoring.run import Run
from tokenloom.store.store import Store
from tokenloom.tasks.classification.records import LabelledText, as_row


class ClassificationViews(TaskViews):
    orders = "total loss", "random"
    costs = "select example, 0 as part, (label != prediction)::int as cost from examples"
    labels = "select example, 0 as part, label from examples"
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
                link("by-loss", {"label": name, "wrong": 1}, tag_chip(name)),
                own["precision"],
                own["recall"],
                own["f1"],
                bar(own["f1"]),
                own["support"],
            ]
            for name, own in run.metrics["classes"].items()
        )
        yield heading("By label", "Click one for its errors.", 3)
        yield table(["Label", "Precision", "Recall", "F1", "", "Examples"], rows)

    def card(
        self, subject: Subject, example: Row, rows: list[Row], showing: Showing
    ) -> tuple[str, Markup]:
        if stored := subject.stored(example, rows):
            tokens = shown_tokens(subject.store, stored, showing)
        else:
            tokens = [Token(row["position"], row["token"]) for row in rows[: showing.most]]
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

    def probe_texts(self, store: Store, example: Row, record: Record | None) -> Sequence[str]:
        return record.texts if isinstance(record, LabelledText) else ()

    def probe_record(self, store: Store, *typed: str) -> Row:
        texts = [text for text in typed if text.strip()] or list(typed[:1])
        return as_row(LabelledText(texts, None))
