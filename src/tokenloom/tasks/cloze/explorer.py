"""Cloze items in the explorer."""

from __future__ import annotations

import math
from collections.abc import Mapping, Sequence
from typing import Any

from markupsafe import Markup

from tokenloom.core.errors import UsageError
from tokenloom.core.records import Record
from tokenloom.core.rows import Row
from tokenloom.display.markup import element, joined, table
from tokenloom.explorer.subject import Subject
from tokenloom.explorer.task_views import TaskViews
from tokenloom.explorer.views.legends import Key
from tokenloom.explorer.views.parts import bar, piece_chip
from tokenloom.explorer.views.showing import Showing
from tokenloom.scoring.run import Run
from tokenloom.store.store import Store
from tokenloom.tasks.cloze.records import has_gap


class ClozeViews(TaskViews):
    orders = "total loss", "random"
    costs = "select example, 0 as part, 1 - correct as cost from examples"
    labels = "select example, 0 as part, answer as label from examples"
    contents = "select example, hash(id, options) as content from examples"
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
        self, subject: Subject, example: Row, rows: list[Row], showing: Showing
    ) -> tuple[str, Markup]:
        verdict = "right" if example["correct"] else "wrong"
        return "tied" if example["tied"] else verdict, _options(
            example, subject.stored(example, rows)
        )

    def keys(self, store: Store | None, *, scored: bool) -> Sequence[Key]:
        return () if scored else super().keys(store, scored=scored)

    def probe_texts(self, store: Store, example: Row, record: Record | None) -> Sequence[str]:
        others = list(example["options"])
        answer = others.pop(example["answer"])
        return f"{example['before']}<MASK>{example['after']}", "\n".join([answer, *others])

    def probe_record(self, store: Store, *typed: str) -> Row:
        options = [line.strip() for line in typed[1].split("\n") if line.strip()]
        if not has_gap(typed[0]):
            raise UsageError("Put _ in the sentence, where the options go.")
        if len(options) < 2:
            raise UsageError("Give two options or more, each on its own line.")
        return {"question": typed[0], "options": options, "answer": options[0]}


def _options(example: Row, stored: Row | None) -> Markup:
    """A probability is among these options: the softmax of their scores."""
    scores, rows = example["scores"], []
    weights = [math.exp(score - max(scores)) for score in scores]
    for number, option in enumerate(example["options"]):
        roles = ", ".join(role for role in ("answer", "prediction") if example[role] == number)
        share = weights[number] / sum(weights)
        rows.append([option, roles, scores[number], share, bar(share)])
    text = stored and element(
        "p", "", stored["before"], piece_chip("____"), stored["after"], dir="auto"
    )
    return joined([text, table(["Option", "", "Score", "Probability", ""], rows)])
