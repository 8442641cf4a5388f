"""A store's overview, and a run's metrics."""

from __future__ import annotations

import json
import math
from collections.abc import Iterable
from typing import Any

from markupsafe import Markup

from tokenloom.display.markup import element, figure, joined, table
from tokenloom.display.passage import tag_chip
from tokenloom.explorer.queries.examples import finding_counts
from tokenloom.explorer.task_views import views_of
from tokenloom.explorer.views.parts import columns, heading, tiles
from tokenloom.scoring.run import Run
from tokenloom.store.statistics import length_histogram, length_quantiles
from tokenloom.store.store import Store


def overview(store: Store) -> Markup:
    counts, lengths, manifest = store.summary, store.lengths, store.manifest
    figures = {
        name.title(): counts[name]
        for name in ("records", "rejected", "filtered", "examples", "tokens")
    }
    every = counts["tokens"] + counts["targets"] * (manifest.objective == "seq2seq")
    figures["Tokens labelled"] = f"{counts['targets'] / max(every, 1):.1%}"
    bins = length_histogram(lengths)
    quantiles = " · ".join(f"{name} {value:,}" for name, value in length_quantiles(lengths).items())
    found = finding_counts(store).to_pylist()
    rows = (
        [row["level"], row["code"], row["count"], row["place"], row["message"]] for row in found
    )
    return joined(
        [
            heading(
                "Overview",
                f"{store.task.title()}, from {manifest.detected}, with {manifest.tokenizer.name}.",
            ),
            tiles(figures),
            heading("Lengths in tokens", quantiles, 3),
            columns(
                [f"{each['from']:,}–{each['to']:,}" for each in bins],
                [each["examples"] for each in bins],
            ),
            heading("Findings", None if found else "The build found nothing to report.", 3),
            table(["Level", "Code", "Count", "First at", "Message"], rows) if found else None,
        ]
    )


def headline(run: Run) -> Markup:
    metrics, manifest = run.metrics, run.manifest
    return joined(
        [
            heading(
                "Metrics", f"{manifest.model} on {metrics['examples']:,} {manifest.task} examples."
            ),
            tiles(views_of(manifest.task).figures(run)),
            *(
                element("p", "tl-about", f"Note: {_sentence(each.message)}")
                for each in run.findings
            ),
        ]
    )


def confusion(run: Run, picked: Iterable[str] = (), *, clickable: bool = False) -> Markup:
    """Shades are logarithmic, since the commonest label would otherwise drown the rest."""
    names, counts = (run.metrics["confusion"][key] for key in ("labels", "counts"))
    top, chosen = math.log1p(max(map(max, counts))), list(picked)

    def cell(label: str, prediction: str, count: int) -> Markup:
        if not count:
            return element("td", "tl-none", "·")
        shade = f"--hue:{240 if label == prediction else 10};--heat:{math.log1p(count) / top:.2f}"
        pick: dict[str, Any] = {"data_pick": json.dumps([label, prediction]), "tabindex": 0}
        return element(
            "td",
            "tl-picked" * (chosen == [label, prediction]),
            figure(count),
            style=shade,
            title=f"{label} predicted as {prediction}",
            **(pick if clickable else {}),
        )

    corner = element("th", "tl-side", "label ↓  predicted →")
    lines = [element("tr", "", corner, *(element("th", "", tag_chip(name)) for name in names))]
    for name, row in zip(names, counts, strict=True):
        if any(row):
            cells = (cell(name, other, count) for other, count in zip(names, row, strict=True))
            lines.append(element("tr", "", element("th", "", tag_chip(name)), *cells))
    return element("div", "tl-scroll", element("table", "tl-matrix", *lines))


def _sentence(message: str) -> str:
    return message.replace("\n", ". ", 1).replace("\n", " ")
