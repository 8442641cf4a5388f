"""Cloze items in the explorer."""

from __future__ import annotations

from collections.abc import Mapping
from typing import Any

from markupsafe import Markup

from tokenloom.core.rows import Row
from tokenloom.display.markup import element, joined, table
from tokenloom.explorer.subject import Subject
from tokenloom.explorer.task_views import Mark, TaskViews
from tokenloom.explorer.views.parts import bar
from tokenloom.explorer.views.scored import piece_chip
from tokenloom.scoring.run import Run
from tokenloom.store.store import Store


class ClozeViews(TaskViews):
    orders = "total loss", "random"
    cost = "1 - correct"
    loss_keys = ()
    main_metric = "accuracy", "Accuracy"
    legend = "The worst are those where another option leads the answer most."
    probe_inputs = (
        ("Sentence, with _ for the gap", "line"),
        ("Options, one a line, the right one first", "lines"),
    )

    def define_views(self, run: Run, connection: Any) -> None:
        if "loss" not in run.score_columns():  # Release 0.1 did not write it.
            lead = "list_max(scores) - scores[answer + 1]"
            connection.execute(
                f"create or replace table examples as select *, {lead} as loss, loss as mean_loss "
                "from examples"
            )

    def figures(self, run: Run) -> Mapping[str, object]:
        metrics = run.metrics
        figures = {
            "Accuracy": metrics["accuracy"],
            "95% interval": "{:.2f}–{:.2f}".format(*metrics["interval"]),
        }
        return figures | {name.title(): metrics[name] for name in ("chance", "ties", "method")}

    def card(
        self, subject: Subject, example: Row, rows: list[Row], mark: Mark | None
    ) -> tuple[str, Markup]:
        verdict = "right" if example["correct"] else "wrong"
        return "tied" if example["tied"] else verdict, _options(
            example, subject.stored(example, rows)
        )

    def probe_record(self, store: Store, *typed: str) -> Row | None:
        options = [line.strip() for line in typed[1].split("\n") if line.strip()]
        return {"question": typed[0], "options": options, "answer": options[0]} if options else None


def _options(example: Row, stored: Row | None) -> Markup:
    scores = example["scores"]
    spread = max(scores) - min(scores) or 1
    rows = []
    for number, (option, value) in enumerate(zip(example["options"], scores, strict=True)):
        roles = [role for role in ("answer", "prediction") if example[role] == number]
        rows.append(
            [option, ", ".join(roles), value, bar(0.1 + 0.9 * (value - min(scores)) / spread)]
        )
    text = stored and element(
        "p", "", stored["before"], piece_chip("____"), stored["after"], dir="auto"
    )
    return joined([text, table(["Option", "", "Score", ""], rows)])
