"""A store at a glance: its counts, lengths, findings, and how it was built."""

from __future__ import annotations

from collections.abc import Iterator

import pyarrow as pa
from markupsafe import Markup

from tokenloom.core import registry
from tokenloom.core.options import changed
from tokenloom.display.markup import element, joined, table
from tokenloom.explorer.queries.findings import finding_counts
from tokenloom.explorer.views.parts import address, code, columns, heading, link, shortened, tiles
from tokenloom.store.statistics import length_histogram, length_quantiles
from tokenloom.store.store import Store


def overview(store: Store) -> Markup:
    about = f"{store.task.title()}, from {store.manifest.detected}."
    if store.view_path:
        about += f" It is a view of {len(store):,} of the {len(store.whole):,} in {store.path}."
    parts = _counts(store), *_lengths(store), *_findings(store), *_options(store)
    return joined([heading("Overview", about), *parts])


def findings_table(found: pa.Table) -> Markup:
    """Of an answer of `queries.findings`."""
    rows = (
        [
            row["level"],
            element("span", "tl-whole", row["code"]),
            ":".join(str(row[key]) for key in ("file", "line") if row[key] is not None),
            element("span", "tl-lines", row["message"]),
        ]
        for row in found.to_pylist()
    )
    return table(["Level", "Code", "Place", "Message"], rows)


def _counts(store: Store) -> Markup:
    counts = store.summary
    names = ("records", "rejected", "filtered") * (not store.view_path) + ("examples", "tokens")
    every = counts["tokens"] + counts["targets"] * (store.manifest.objective == "seq2seq")
    share = f"{counts['targets'] / max(every, 1):.1%}"
    return tiles({name.title(): counts[name] for name in names} | {"Tokens labelled": share})


def _lengths(store: Store) -> Iterator[Markup]:
    bins, quantiles = length_histogram(store.lengths), length_quantiles(store.lengths)
    about = " · ".join(f"{name} {value:,}" for name, value in quantiles.items())
    yield heading("Lengths in tokens", about, 3)
    yield columns(
        [f"{each['from']:,}–{each['to']:,}" for each in bins],
        [each["examples"] for each in bins],
        [address("examples", {"min.length": e["from"], "max.length": e["to"]}) for e in bins],
    )


def _findings(store: Store) -> Iterator[Markup]:
    found = finding_counts(store).to_pylist()
    yield heading("Findings", None if found else "The build found nothing to report.", 3)
    rows = [
        [
            row["level"],
            link("findings", {"code": row["code"]}, element("span", "tl-whole", row["code"])),
            row["count"],
            row["place"],
            element("span", "tl-lines", row["message"]),
        ]
        for row in found
    ]
    if rows:
        yield table(["Level", "Code", "Count", "First at", "Message"], rows)


def _options(store: Store) -> Iterator[Markup]:
    manifest, vocabulary = store.manifest, store.manifest.tokenizer
    stated: dict[str, object] = {"tokenizer": f"{vocabulary.name}, of {vocabulary.size:,} tokens"}
    stated |= {"files": ", ".join(manifest.sources[:20])}
    stated |= changed(manifest.options, registry.declared([store.spec]))
    for selection in store.selections:
        stated |= {f"selected: {name}": value for name, value in selection["rules"].items()}
    rows = ([name, shortened(value, 400)] for name, value in stated.items() if value != [])
    yield heading("Options", "Those that are not at their defaults, as the build settled them.", 3)
    yield table(["Option", "Value"], rows)
    if manifest.template:
        yield heading("Chat template", level=3)
        yield element("details", "", element("summary", "", "Show it"), code(manifest.template))
