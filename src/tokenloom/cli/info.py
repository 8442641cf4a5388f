from collections import Counter
from typing import TYPE_CHECKING, Annotated, Any

import typer

import tokenloom
from tokenloom.cli.flags import AsJson, StorePath
from tokenloom.cli.output import (
    describe_counts,
    describe_selection,
    harmless,
    print_json,
    print_table,
)

if TYPE_CHECKING:
    from tokenloom.store.store import Store

_BAR = 40
_WIDEST = 60


def info(
    store: StorePath,
    by: Annotated[
        str | None,
        typer.Option(metavar="COLUMN", help="Count by each value of a kept column, or by file."),
    ] = None,
    as_json: AsJson = False,
) -> None:
    """Describe a store or a view: its counts, tokenizer and lengths."""
    from tokenloom.store.tables import counts_by

    opened = tokenloom.open(store)
    facts = _facts(opened) | ({"by": counts_by(opened, by).to_pylist()} if by else {})
    if as_json:
        print_json(facts, opened.iter_findings())
    elif by:
        _print_counts(by, facts)
    else:
        _print_facts(opened, facts)


def _print_counts(column: str, facts: dict[str, Any]) -> None:
    rows = [[column, "Examples", "Tokens", "Labels", "Share of labels"]]
    for own in facts["by"]:
        value = "(none)" if own["value"] is None else " ".join(str(own["value"]).split())
        counts = (f"{own[name]:,}" for name in ("examples", "tokens", "targets"))
        rows.append([value[:_WIDEST], *counts, f"{own['targets'] / max(facts['targets'], 1):.1%}"])
    print_table(rows)


def _print_facts(opened: "Store", facts: dict[str, Any]) -> None:
    found = Counter(f"{finding.code} ({finding.level})" for finding in opened.iter_findings())
    stored = opened.whole.summary["tokens"]
    rows = {
        "Task": f"{opened.task}, from {opened.manifest.detected}",
        "Counts": describe_counts(facts),
        "Tokenizer": f"{facts['tokenizer']}, {facts['vocabulary_size']:,} tokens",
        "Engine": facts["engine"],
        "On disk": f"{facts['bytes'] / 1e6:,.2f} MB in {facts['shards']:,} Arrow files, "
        f"{facts['bytes'] / max(stored, 1):.2f} bytes a token, format {facts['version']}",
        "Findings": ", ".join(f"{count:,} × {kind}" for kind, count in found.items()) or "none",
        "Lengths": ", ".join(f"{name} {value:,}" for name, value in facts["lengths"].items()),
    }
    if opened.label_names:
        rows["Labels"] = ", ".join(opened.label_names)
    if opened.kept:
        rows["Kept"] = ", ".join(f"{name} ({kind})" for name, kind in opened.kept.items())
    if opened.view_path:
        steps = (line for each in opened.selections for line in describe_selection(each))
        rows["View of"] = f"\n{'':<11}".join([str(opened.path), *steps])
    columns = [("Context", f"{n}: {_describe_column(own)}") for n, own in facts["context"].items()]
    for name, value in (*rows.items(), *columns):
        print(f"{name:<10} {harmless(value)}")
    tallest = max((each["examples"] for each in facts["histogram"]), default=1)
    for each in facts["histogram"]:
        bar = "█" * -(-each["examples"] * _BAR // tallest)
        print(f"{each['from']:>10,} – {each['to']:<9,} {each['examples']:>11,} {bar}")


def _describe_column(facts: dict[str, Any]) -> str:
    if (names := facts.get("names")) is not None:
        values = f"{len(names):,} names: {', '.join(names[:8])}{', …' * (len(names) > 8)}"
    elif facts["mean"] is None:
        values = "no values"
    else:
        values = "{min:.4g} to {max:.4g}, mean {mean:.4g}, standard deviation {std:.4g}".format(
            **facts
        )
    return f"{values}; {facts['missing']:,} missing"


def _facts(store: "Store") -> dict[str, Any]:
    from tokenloom.store.statistics import length_histogram, length_quantiles

    manifest, lengths = store.manifest, store.lengths
    return {
        **store.summary,
        "version": manifest.version,
        "tokenizer": manifest.tokenizer.name,
        "vocabulary_size": manifest.tokenizer.size,
        "engine": manifest.engine,
        "label_names": manifest.label_names,
        "context": store.context_summary,
        "kept": store.kept,
        "selections": store.selections,
        "options": manifest.options,
        "shards": len(store.shards),
        "bytes": sum(shard.bytes for shard in manifest.shards),
        "lengths": length_quantiles(lengths),
        "histogram": length_histogram(lengths),
    }
