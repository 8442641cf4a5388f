"""Hidden states in the plane."""

from __future__ import annotations

import html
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
from tokenloom.explorer.commands import score_command
from tokenloom.explorer.pages import url
from tokenloom.explorer.pages.widgets import paging, remembered, row, show
from tokenloom.explorer.subject import Subject
from tokenloom.explorer.views.cards import Cards
from tokenloom.explorer.views.parts import address, heading, link, note
from tokenloom.explorer.views.showing import Showing
from tokenloom.tasks.tagging.explorer.embeddings import METHODS
from tokenloom.tasks.tagging.tags import OUTSIDE

_ABOUT = "The last layer's state at each word. Click a point, drag over several, or type a word."
_UMAP_IS_SLOW = "UMAP compiles its code when it is first used, which can take a few minutes."


def embeddings(subject: Subject) -> None:
    run = subject.run
    show(heading("Embeddings", _ABOUT))
    if not run.manifest.options["hidden_states"]:
        command = score_command(run, subject.scored_path, subject.model, hidden_states=True)
        raise UsageError(f"This run has no hidden states. This makes one that has:\n{command}")
    with row():
        method = url.choice("Method", METHODS)
        colour = url.choice("Colour by", ["label", "prediction", "loss"])
        typed = url.text("Word", "word", placeholder="Find in the sample").strip().casefold()
    agreed: set[str] = remembered(subject, set, "agreed")
    if method == "UMAP" and method not in agreed:
        show(note(_UMAP_IS_SLOW))
        st.button("Run UMAP", type="primary", on_click=agreed.add, args=[method])
        return
    sample = remembered(subject, lambda: queries.hidden_states(run), "states")
    points = remembered(subject, lambda: queries.project(sample.states, method), "points", method)
    words = sample.words.to_pylist()
    if typed:
        chosen = [n for n, word in enumerate(words) if word["word"].casefold() == typed]
    else:
        chosen = [n for n in range(len(words)) if str(n) == url.get("point")]
    left, right = st.columns(2, gap="medium")
    with left:
        event = st.plotly_chart(
            _plot(words, points, colour, chosen),
            on_select="rerun",
            selection_mode=("box", "lasso"),
            key=f"plot-{method}-{colour}-{chosen[:1]}",
            config={"displaylogo": False},
        )
        said = f"A sample of {len(words):,} of the run's {run.metrics['words']:,} words."
        show(element("div", "tl-side", said))
    dragged = [
        each["customdata"][0] for each in event["selection"]["points"] if "customdata" in each
    ]
    with right:
        if dragged or chosen or typed:
            _selection(subject, sample, dragged or chosen)


def _plot(words: list[dict[str, Any]], points: Array, colour: str, ringed: list[int]) -> Any:
    plotly = require("plotly.graph_objects", "explore", "A plot")
    # Plotly reads a little HTML in its texts.
    plain = partial(html.escape, quote=False)
    groups: dict[str, list[int]] = {}
    for n, word in enumerate(words):
        groups.setdefault("" if colour == "loss" else word[colour], []).append(n)
    figure, state = plotly.Figure(), {name: url.get(name) for name in ("method", "colour-by")}
    for name in sorted(groups, key=lambda name: (name != OUTSIDE, name[2:], name)):
        rows = groups[name]
        if colour == "loss":
            rows = sorted(rows, key=lambda n: words[n]["loss"] or 0)
            shades = [[0, "rgba(136,136,136,.35)"], [1, "#f0502d"]]
            marker = {
                "color": [words[n]["loss"] or 0 for n in rows],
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
            customdata=[[n, address("embeddings", state | {"point": n})] for n in rows],
            hovertext=[plain("{word} · {label} → {prediction}".format(**words[n])) for n in rows],
            hoverinfo="text",
        )
    ring = {"symbol": "circle-open", "size": 14, "color": "#6d6af0", "line_width": 3}
    x, y = points[ringed].T
    figure.add_scatter(x=x, y=y, mode="markers", marker=ring, hoverinfo="skip", showlegend=False)
    margin = dict.fromkeys("lrtb", 8)
    figure.update_layout(
        dragmode="select", height=480, margin=margin, showlegend=colour != "loss", legend_y=0.9
    )
    return figure.update_xaxes(visible=False).update_yaxes(visible=False)


def _selection(subject: Subject, sample: queries.Embeddings, chosen: list[int]) -> None:
    selected = sample.words.take(pa.array(chosen, pa.int64())).to_pylist()
    places = {(word["example"], word["position"]) for word in selected}
    of = None if subject.is_aligned else "run"
    if selected:
        lines = (
            [
                link("example", {"n": word["example"], "of": of}, word["word"]),
                tag_chip(word["label"]),
                word["similarity"],
            ]
            for word in queries.neighbours(sample, chosen[0], 5).to_pylist()
        )
        show(table([f"Nearest to “{selected[0]['word']}”", "Label", "Cosine"], lines))
    numbers = pa.table({"example": np.unique([example for example, _ in places])})
    showing = Showing(40, picks=lambda token: (token["example"], token["position"]) in places)
    with paging(numbers, "sentences with a selected word", 5) as rows:
        show(*Cards(subject).of_run(rows["example"].to_pylist(), showing))
