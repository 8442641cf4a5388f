"""A run's metrics."""

from __future__ import annotations

import math
from collections.abc import Iterator

from markupsafe import Markup

from tokenloom.display.markup import element, figure
from tokenloom.display.passage import tag_chip
from tokenloom.explorer.task_views import Choose, views_of
from tokenloom.explorer.views.parts import heading, link, tiles
from tokenloom.scoring.run import Run


def metrics_parts(run: Run, choose: Choose) -> Iterator[Markup]:
    manifest, views = run.manifest, views_of(run.manifest.task)
    about = f"{manifest.model} on {run.metrics['examples']:,} {manifest.task} examples."
    yield heading("Metrics", about) + tiles(views.figures(run))
    for each in run.findings:
        yield element("p", "tl-about", f"Note: {_sentence(each.message)}")
    yield from views.details(run, choose)
    if "confusion" in run.metrics:
        yield heading(
            "Confusion", f"Counts of {views.unit}. A cell opens its examples.", 3
        ) + _confusion(run)


def _confusion(run: Run) -> Markup:
    """Shades are logarithmic, since the commonest label would otherwise drown the rest."""
    names, counts = (run.metrics["confusion"][key] for key in ("labels", "counts"))
    top = math.log1p(max(map(max, counts)))

    def cell(label: str, prediction: str, count: int) -> Markup:
        if not count:
            return element("td", "tl-none")
        shade = f"--hue:{240 if label == prediction else 10};--heat:{math.log1p(count) / top:.2f}"
        state = {"label": label, "prediction": prediction}
        title = f"{label} predicted as {prediction}"
        return element("td", "", link("by-loss", state, figure(count), title=title), style=shade)

    corner = element("th", "tl-side", "label ↓  predicted →")
    lines = [element("tr", "", corner, *(element("th", "", tag_chip(name)) for name in names))]
    for name, row in zip(names, counts, strict=True):
        if any(row):
            cells = (cell(name, other, count) for other, count in zip(names, row, strict=True))
            lines.append(element("tr", "", element("th", "", tag_chip(name)), *cells))
    return element("div", "tl-scroll", element("table", "tl-matrix", *lines))


def _sentence(message: str) -> str:
    return message.replace("\n", ". ", 1).replace("\n", " ")
