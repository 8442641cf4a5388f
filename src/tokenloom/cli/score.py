import os
import sys
from typing import Annotated, Any, Literal

import typer

import tokenloom
from tokenloom.cli.flags import AsJson, StorePath
from tokenloom.cli.output import list_findings, print_json, print_table


def score(
    store: StorePath,
    model: Annotated[str, typer.Option(help="A hub name or a folder.")],
    out: Annotated[str, typer.Option(metavar="RUN", help="The folder to write.")],
    method: Annotated[
        Literal["pll", "longest-piece"] | None,
        typer.Option(help="Cloze: how to score. Default: pll."),
    ] = None,
    hidden_states: Annotated[
        bool, typer.Option("--hidden-states", help="Tagging: keep the last layer too.")
    ] = False,
    ignore_type: Annotated[
        list[str] | None, typer.Option(metavar="TYPE", help="Tagging: read this type as O.")
    ] = None,
    device: Annotated[str | None, typer.Option(help="Found by default.")] = None,
    max_tokens: Annotated[int | None, typer.Option(min=1, help="Tokens in a batch.")] = None,
    batch_size: Annotated[int | None, typer.Option(min=1, help="The most rows in a batch.")] = None,
    as_json: AsJson = False,
) -> None:
    """Run a model over a store, and keep its losses, predictions and metrics."""
    if not sys.stderr.isatty():
        os.environ.setdefault("HF_HUB_DISABLE_PROGRESS_BARS", "1")
    run = tokenloom.score(
        store,
        model,
        out,
        method=method,
        hidden_states=hidden_states,
        ignore_type=ignore_type or (),
        device=device,
        max_tokens=max_tokens,
        batch_size=batch_size,
    )
    if os.environ.get("RANK", "0") != "0":
        return
    list_findings(run.findings, most=20)
    if as_json:
        print_json(run.report)
    else:
        {"tagging": _tagging, "cloze": _cloze}.get(run.manifest.task, _language)(run.metrics)


def _tagging(metrics: dict[str, Any]) -> None:
    for mode, meaning in ("strict", "only B- opens an entity"), ("lenient", "a stray I- does too"):
        rows = [[f"{mode.title()} ({meaning})", "Precision", "Recall", "F1", "Entities"]]
        for name, own in (*metrics[mode]["types"].items(), ("All", metrics[mode])):
            rates = (f"{own[rate]:.3f}" for rate in ("precision", "recall", "f1"))
            rows.append([name, *rates, f"{own['support']:,}"])
        print_table(rows)
        print()
    names, counts = metrics["confusion"]["labels"], metrics["confusion"]["counts"]
    cells = (
        [name, *(f"{count:,}" for count in row)] for name, row in zip(names, counts, strict=True)
    )
    print_table([["Label ↓ predicted →", *names], *cells])
    print("\nErrors (strict):", ", ".join(f"{n:,} {kind}" for kind, n in metrics["errors"].items()))


def _cloze(metrics: dict[str, Any]) -> None:
    low, high = metrics["interval"]
    print(
        f"Accuracy {metrics['accuracy']:.3f} (95%: {low:.3f} to {high:.3f}) "
        f"by {metrics['method']}, on {metrics['examples']:,} items. "
        f"Chance: {metrics['chance']:.3f}. Ties: {metrics['ties']:,}."
    )


def _language(metrics: dict[str, Any]) -> None:
    rows = [["File", "Labels", "Loss", "Perplexity"]]
    for name, own in (*metrics["files"].items(), ("All", metrics)):
        rates = (
            "" if own[rate] is None else f"{own[rate]:,.3f}" for rate in ("loss", "perplexity")
        )
        rows.append([name, f"{own['targets']:,}", *rates])
    print_table(rows)
