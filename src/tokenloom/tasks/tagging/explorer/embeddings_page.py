"""Hidden states in the plane."""

from __future__ import annotations

import html
import shlex
from functools import partial
from typing import Any

import numpy as np
import pyarrow as pa
import streamlit as st

from tokenloom.core.arrays import Array
from tokenloom.core.errors import UsageError
from tokenloom.core.extras import require
from tokenloom.display.markup import element, table
from tokenloom.display.passage import hue_of, tag_chip
from tokenloom.explorer import queries
from tokenloom.explorer.pages.widgets import choice, paging, remembered, show
from tokenloom.explorer.subject import Subject
from tokenloom.explorer.views.parts import heading
from tokenloom.explorer.views.scored import scored_cards
from tokenloom.tasks.tagging.explorer.embeddings import METHODS
from tokenloom.tasks.tagging.tags import OUTSIDE


def embeddings(subject: Subject) -> None:
    run = subject.run
    show(
        heading(
            "Embeddings",
            "The last layer's state at each word. Drag or click to select, or type a word.",
        )
    )
    if not run.manifest.options["hidden_states"]:
        store, model, out = map(
            shlex.quote, (run.manifest.store, run.manifest.model, str(run.path))
        )
        command = f"tokenloom score {store} --model {model} --out {out} --hidden-states"
        raise UsageError(f"This run has no hidden states. This command keeps them:\n{command}")
    with st.container(horizontal=True, gap="medium"):
        method = choice("Method", METHODS)
        colour = choice("Colour by", ["label", "prediction", "loss"])
        typed = st.text_input("Word", placeholder="Find in the sample").strip().casefold()
    sample = remembered(lambda: queries.hidden_states(run), "states")
    points = remembered(lambda: queries.project(sample.states, method), "points", method)
    words = sample.words.to_pylist()
    show(
        element(
            "div",
            "tl-side",
            f"A sample of {len(words):,} of the run's {run.metrics['words']:,} words.",
        )
    )
    event = st.plotly_chart(
        _plot(words, points, colour),
        on_select="rerun",
        key=f"plot-{method}-{colour}",
        config={"displaylogo": False},
    )
    chosen = [point["customdata"][0] for point in event["selection"]["points"]]
    if typed:
        chosen = [row for row, word in enumerate(words) if word["word"].casefold() == typed]
    if chosen or typed:
        _selection(subject, sample, chosen)


def _plot(words: list[dict[str, Any]], points: Array, colour: str) -> Any:
    plotly = require("plotly.graph_objects", "explore", "A plot")
    # Plotly reads a little HTML in its texts.
    plain = partial(html.escape, quote=False)
    groups: dict[str, list[int]] = {}
    for row, word in enumerate(words):
        groups.setdefault("" if colour == "loss" else word[colour], []).append(row)
    figure = plotly.Figure()
    for name in sorted(groups, key=lambda name: (name != OUTSIDE, name[2:], name)):
        rows = groups[name]
        if colour == "loss":
            rows = sorted(rows, key=lambda row: words[row]["loss"] or 0)
            shades = [[0, "rgba(136,136,136,.35)"], [1, "#f0502d"]]
            marker = {
                "color": [words[row]["loss"] or 0 for row in rows],
                "colorscale": shades,
                "showscale": True,
            }
        else:
            shade = f"hsl({hue_of(name)},75%,{70 if name.startswith('I-') else 50}%)"
            marker = {"color": "rgba(136,136,136,.35)" if name == OUTSIDE else shade}
        figure.add_scatter(
            x=points[rows, 0],
            y=points[rows, 1],
            name=plain(name),
            mode="markers",
            marker=marker | {"size": 6},
            customdata=[[row] for row in rows],
            hovertext=[
                plain("{word} · {label} → {prediction}".format(**words[row])) for row in rows
            ],
            hoverinfo="text",
        )
    margin = dict.fromkeys("lrtb", 8)
    figure.update_layout(
        dragmode="select", height=500, margin=margin, showlegend=colour != "loss", legend_y=0.9
    )
    return figure.update_xaxes(visible=False).update_yaxes(visible=False)


def _selection(subject: Subject, sample: queries.Embeddings, chosen: list[int]) -> None:
    selected = sample.words.take(pa.array(chosen, pa.int64())).to_pylist()
    places = {(word["example"], word["position"]) for word in selected}
    sentences, near = st.columns([3, 2], gap="medium")
    with sentences:
        show(heading("Sentences", level=3))
        numbers = pa.table({"example": np.unique([example for example, _ in places])})
        with paging(numbers, chosen, noun="sentences with a selected word", size=5) as rows:
            listed = rows["example"].to_pylist()
            show(
                *scored_cards(
                    subject, listed, lambda row: (row["example"], row["position"]) in places
                )
            )
    if selected:
        with near:
            lines = (
                [word["word"], tag_chip(word["label"]), word["example"], word["similarity"]]
                for word in queries.neighbours(sample, chosen[0]).to_pylist()
            )
            about = f"Of “{selected[0]['word']}” in example {selected[0]['example']:,}."
            show(
                heading("Nearest neighbours", about, 3),
                table(["Word", "Label", "Example", "Cosine"], lines),
            )
