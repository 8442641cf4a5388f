"""A language model's run: the views of a task that has none of its own."""

from __future__ import annotations

from collections.abc import Iterator, Mapping

from markupsafe import Markup

from tokenloom.core.rows import Row
from tokenloom.display.markup import element, joined, table
from tokenloom.explorer.subject import Subject
from tokenloom.explorer.task_views import Choose, Mark, TaskViews
from tokenloom.explorer.views.scored import piece_chip, shaded_passage, spelling
from tokenloom.scoring.run import Run

_HARDEST_SHOWN = 3


class LanguageViews(TaskViews):
    def figures(self, run: Run) -> Mapping[str, object]:
        names = {"Loss": "loss", "Perplexity": "perplexity", "Labels": "targets"}
        return {name: run.metrics[key] for name, key in names.items() if key in run.metrics}

    def details(self, run: Run, choose: Choose) -> Iterator[Markup]:
        if files := run.metrics.get("files"):
            rows = (
                [name, own["targets"], own["loss"], own["perplexity"]]
                for name, own in files.items()
            )
            yield table(["File", "Labels", "Loss", "Perplexity"], rows)

    def card(
        self, subject: Subject, example: Row, rows: list[Row], mark: Mark | None
    ) -> tuple[str, Markup]:
        words, body = shaded_passage(subject, example, rows, mark)
        return words, body + _hardest(subject, rows)


def _hardest(subject: Subject, rows: list[Row]) -> Markup:
    wrong = (row for row in rows if row["prediction"] not in (None, row["token"]))
    parts = [
        joined(
            [
                piece_chip(spelling(subject, row["token"])),
                f" loss {row['loss']:.1f}, predicted ",
                piece_chip(spelling(subject, row["prediction"])),
            ]
        )
        for row in sorted(wrong, key=lambda row: -row["loss"])[:_HARDEST_SHOWN]
    ]
    return (
        element("div", "tl-side", "Hardest:  ", Markup("     ").join(parts)) if parts else Markup()
    )
