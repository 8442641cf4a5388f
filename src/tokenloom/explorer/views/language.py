"""A language model's run: the views of a task that has none of its own."""

from __future__ import annotations

from collections.abc import Iterator, Mapping, Sequence
from dataclasses import replace

from markupsafe import Markup

from tokenloom.core.rows import Row
from tokenloom.display.markup import element, joined, table
from tokenloom.display.passage import passage
from tokenloom.display.tokens import Token
from tokenloom.explorer.subject import Subject
from tokenloom.explorer.task_views import Choose, TaskViews
from tokenloom.explorer.views import legends
from tokenloom.explorer.views.losses import loss_in_words, spelling
from tokenloom.explorer.views.parts import link, piece_chip
from tokenloom.explorer.views.showing import Showing, shown_tokens
from tokenloom.scoring.run import Run
from tokenloom.store.store import Store

_HARDEST_SHOWN = 3


class LanguageViews(TaskViews):
    legend = "Point at a token for its loss, and for what the model predicted in its place."

    def figures(self, run: Run) -> Mapping[str, object]:
        names = {"Loss": "loss", "Perplexity": "perplexity", "Labels": "targets"}
        return {name: run.metrics[key] for name, key in names.items() if key in run.metrics}

    def details(self, run: Run, choose: Choose) -> Iterator[Markup]:
        if files := run.metrics.get("files"):
            rows = (
                [
                    link("by-loss", {"is.file": name} if len(files) > 1 else {}, name),
                    *(own[key] for key in ("targets", "loss", "perplexity")),
                ]
                for name, own in files.items()
            )
            yield table(["File", "Labels", "Loss", "Perplexity"], rows)

    def card(
        self, subject: Subject, example: Row, rows: list[Row], showing: Showing
    ) -> tuple[str, Markup]:
        tokens = _shaded(subject, example, rows, showing)
        return loss_in_words(example), passage(tokens, example["length"]) + _hardest(subject, rows)

    def keys(self, store: Store | None, *, scored: bool) -> Sequence[legends.Key]:
        return (legends.HEAT, legends.NO_LOSS, *legends.PLAIN) if scored else legends.keys_of(store)


def _shaded(subject: Subject, example: Row, rows: list[Row], showing: Showing) -> list[Token]:
    if stored := subject.stored(example, rows):
        tokens = shown_tokens(subject.store, stored, showing, rows)
    else:
        underlined = showing.underlined(rows)
        tokens = [
            Token(row["position"], row["token"], True, marked=row["position"] in underlined)
            for row in rows[: showing.most]
        ]
    by_position = {row["position"]: row for row in rows}
    for number, token in enumerate(tokens):
        if row := by_position.get(token.position):
            wrong = spelling(subject, row["prediction"]) if _is_wrong(row) else None
            tokens[number] = replace(token, loss=row["loss"], prediction=wrong)
    return tokens


def _is_wrong(row: Row) -> bool:
    return row["prediction"] not in (None, row["token"])


def _hardest(subject: Subject, rows: list[Row]) -> Markup:
    parts = [
        joined(
            [
                piece_chip(spelling(subject, row["token"])),
                f" loss {row['loss']:.1f}, predicted ",
                piece_chip(spelling(subject, row["prediction"])),
            ]
        )
        for row in sorted(filter(_is_wrong, rows), key=lambda row: -row["loss"])[:_HARDEST_SHOWN]
    ]
    return (
        element("div", "tl-side", "Hardest:  ", Markup("     ").join(parts)) if parts else Markup()
    )
