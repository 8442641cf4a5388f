from collections import Counter
from typing import TYPE_CHECKING, Any

import tokenloom
from tokenloom.cli.flags import AsJson, StorePath
from tokenloom.cli.output import describe_counts, harmless, print_json

if TYPE_CHECKING:
    from tokenloom.store.store import Store

_BAR = 40


def info(store: StorePath, as_json: AsJson = False) -> None:
    """Describe a store: its counts, tokenizer and lengths."""
    opened = tokenloom.open(store)
    facts = _facts(opened)
    if as_json:
        print_json(facts, opened.iter_findings())
        return
    found = Counter(f"{finding.code} ({finding.level})" for finding in opened.iter_findings())
    rows = {
        "Task": f"{opened.task}, from {opened.manifest.detected}",
        "Counts": describe_counts(facts),
        "Tokenizer": f"{facts['tokenizer']}, {facts['vocabulary_size']:,} tokens",
        "Engine": facts["engine"],
        "On disk": f"{facts['bytes'] / 1e6:,.2f} MB in {facts['shards']:,} Arrow files, "
        f"{facts['bytes'] / max(facts['tokens'], 1):.2f} bytes a token, format {facts['version']}",
        "Findings": ", ".join(f"{count:,} × {kind}" for kind, count in found.items()) or "none",
        "Lengths": ", ".join(f"{name} {value:,}" for name, value in facts["lengths"].items()),
    }
    if opened.label_names:
        rows["Labels"] = ", ".join(opened.label_names)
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
        "options": manifest.options,
        "shards": len(store.shards),
        "bytes": sum(shard.bytes for shard in manifest.shards),
        "lengths": length_quantiles(lengths),
        "histogram": length_histogram(lengths),
    }
