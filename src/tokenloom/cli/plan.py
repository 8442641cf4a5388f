import dataclasses
import os
import warnings
from typing import Annotated, Any, Literal

import typer

import tokenloom
from tokenloom.cli.flags import AsJson, tokenizer_of
from tokenloom.cli.output import harmless, list_findings, print_json, print_table


def plan(
    sources: Annotated[list[str], typer.Argument(metavar="RECIPE | STORE[:WEIGHT]...")],
    steps: Annotated[
        int | None, typer.Option(min=1, help="Optimiser steps. By default, enough to see all data.")
    ] = None,
    tokenizer: Annotated[
        list[str] | None, typer.Option(help="For a recipe that names none.")
    ] = None,
    seq_len: Annotated[int | None, typer.Option(help="Tokens in a row.")] = None,
    batch_size: Annotated[int | None, typer.Option(help="Rows for each rank.")] = None,
    world_size: Annotated[int, typer.Option(help="Data-parallel ranks.")] = 1,
    accumulate: Annotated[int | None, typer.Option(help="Batches in a step.")] = None,
    batching: Annotated[Literal["pack", "tree", "pad", "bucket"] | None, typer.Option()] = None,
    max_tokens: Annotated[int | None, typer.Option(help="Tokens in a bucketed batch.")] = None,
    max_examples: Annotated[int | None, typer.Option(help="Rows in a bucketed batch.")] = None,
    shuffle_window: Annotated[int | None, typer.Option(help="Examples shuffled together.")] = None,
    overflow: Annotated[Literal["auto", "fit", "error"] | None, typer.Option()] = None,
    seed: Annotated[int | None, typer.Option()] = None,
    as_json: AsJson = False,
) -> None:
    """Say what a run will see, before it starts. A recipe's stores are built if missing."""
    given = {name: value for name, value in locals().items() if value is not None}
    for name in ("sources", "steps", "tokenizer", "as_json"):
        given.pop(name, None)
    from tokenloom.loader.forecast import forecast
    from tokenloom.training.objectives import default_for

    arguments, stated_steps = _arguments(sources, tokenizer_of(tokenizer) if tokenizer else None)
    arguments |= given | {"rank": 0, "tensors": "numpy"}
    arguments.setdefault("objective", default_for(next(iter(arguments["stores"]))))
    refusals = []
    with warnings.catch_warnings():
        warnings.simplefilter("ignore", tokenloom.TokenloomWarning)
        try:
            loader = tokenloom.Loader(**arguments)
        except tokenloom.DataError as error:
            # Show what would be cut, as well as that the loader would refuse to.
            arguments["overflow"] = "fit"
            loader = tokenloom.Loader(**arguments)
            refusals = [dataclasses.replace(each, level="warning") for each in error.findings]
    result = forecast(loader, steps or stated_steps)
    findings = refusals + result.pop("findings")
    if as_json:
        print_json(result, findings)
    else:
        _print_plan(result)
        for source, cuts in zip(loader.sources, loader.cuts, strict=True):
            if cuts:
                print(harmless(f"Overflow in each epoch of {source.name}: {cuts}."))
    list_findings(findings, most=20)


def _arguments(sources: list[str], tokenizer: object) -> tuple[dict[str, Any], int | None]:
    from tokenloom.recipes.loading import loader_arguments, read_recipe
    from tokenloom.recipes.recipe import split_weight

    if len(sources) == 1 and os.path.isfile(sources[0]):
        recipe = read_recipe(sources[0], tokenizer=tokenizer)
        return loader_arguments(recipe, "train"), recipe.steps
    entries = [(tokenloom.open(name), weight) for name, weight in map(split_weight, sources)]
    if all(weight is None for _, weight in entries):
        return {"stores": [store for store, _ in entries]}, None
    return {"stores": {store: 1 if weight is None else weight for store, weight in entries}}, None


def _print_plan(result: dict[str, Any]) -> None:
    unit = "Batches" if result["batching"] == "bucket" else "Rows"
    table = [["Source", "Share", unit, "Tokens", "Labels", "Epochs", "Fill"]]
    for source in result["sources"]:
        counts = (f"{source[name]:,}" for name in ("rows", "tokens", "labels"))
        fill = "" if source["fill"] is None else f"{source['fill']:.1%}"
        table.append(
            [
                source["name"],
                f"{source['share']:.1%}",
                *counts,
                f"{source['epochs']:.2f}",
                fill,
            ]
        )
    totals = (f"{result[name]:,}" for name in ("rows", "tokens", "labels"))
    table.append([f"All {result['steps']:,} steps", "", *totals, "", ""])
    print_table(table)
    if result["batching"] == "tree":
        computed, tokens = result["computed"], result["tokens"]
        print(f'With batching="tree", at most {computed:,} of {tokens:,} tokens are computed.')
