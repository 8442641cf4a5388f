from typing import Annotated, Any

import typer

import tokenloom
from tokenloom.cli.flags import AsJson
from tokenloom.cli.loading import RecipeOrStores, sources_of, with_loader_flags
from tokenloom.cli.output import harmless, list_findings, print_json, print_table
from tokenloom.core.errors import Finding, plural

_COLUMNS = "rows", "examples", "tokens", "labels"


@with_loader_flags
def plan(
    sources: RecipeOrStores,
    steps: Annotated[
        int | None, typer.Option(min=1, help="Optimiser steps. By default, enough to see all data.")
    ] = None,
    as_json: AsJson = False,
    **options: Any,
) -> None:
    """Say what a run will see, before it starts. A recipe's stores are built if missing."""
    result = tokenloom.plan(sources_of(sources), steps, **options)
    findings = [Finding(**each) for each in result.pop("findings")]
    if as_json:
        print_json(result, findings)
    else:
        _print_sources(result)
        for phase in result["phases"]:
            _print_phase(phase, result)
        for remark in _remarks(result):
            print(harmless(remark))
    list_findings(findings, most=20)


def _headings(result: dict[str, Any]) -> list[str]:
    rows = "Batches" if result["batching"] == "bucket" else "Rows"
    share = "Share" if result["weight_by"] == "rows" else f"Share of {result['weight_by']}"
    return [share, rows, "Examples", "Tokens", "Labels"]


def _cells(source: dict[str, Any]) -> list[str]:
    return [source["name"], f"{source['share']:.1%}", *(f"{source[key]:,}" for key in _COLUMNS)]


def _print_sources(result: dict[str, Any]) -> None:
    table = [["Source", *_headings(result), "Epochs", "Fill"]]
    for source in result["sources"]:
        fill = "" if source["fill"] is None else f"{source['fill']:.1%}"
        table.append([*_cells(source), f"{source['epochs']:.2f}", fill])
    totals = (f"{result[name]:,}" for name in _COLUMNS)
    print_table([*table, [f"All {result['steps']:,} steps", "", *totals, "", ""]])


def _print_phase(phase: dict[str, Any], result: dict[str, Any]) -> None:
    if phase["rows"]:
        print()
        title = f"From step {phase['from_step']:,}, row {phase['from_row']:,}"
        print_table([[title, *_headings(result)], *map(_cells, phase["sources"])])


def _remarks(result: dict[str, Any]) -> list[str]:
    from tokenloom.loader.overflow import Cuts

    remarks = []
    if result["batching"] == "tree":
        computed, tokens = result["computed"], result["tokens"]
        remarks.append(
            f'With batching="tree", at most {computed:,} of {tokens:,} tokens are computed.'
        )
    if result["plan"] == "blocks":
        remarks.append('Rows are planned a few shards at a time, as plan="blocks".')
    if result["dropped_rows"]:
        remarks.append(f"drop_last leaves out {plural(result['dropped_rows'], 'row')} an epoch.")
    for source in result["sources"]:
        if cuts := Cuts(**source["overflow"]):
            remarks.append(f"Overflow in each epoch of {source['name']}: {cuts}.")
    return remarks
