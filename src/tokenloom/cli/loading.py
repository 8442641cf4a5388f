"""The flags that describe a loader, which `plan` and `batch` share."""

import functools
import inspect
import json
from typing import Annotated, Any, Literal

import typer

import tokenloom
from tokenloom.cli.flags import Command, set_parameters, tokenizer_of
from tokenloom.core.errors import UsageError, quote

RecipeOrStores = Annotated[list[str], typer.Argument(metavar="RECIPE | STORE[:WEIGHT]...")]

_FLAGS: dict[str, tuple[Any, str]] = {
    "tokenizer": (list[str], "For a recipe that names none."),
    "seq_len": (int, "Tokens in a row."),
    "batch_size": (int, "Rows for each rank."),
    "world_size": (int, "Data-parallel ranks. One by default."),
    "accumulate": (int, "Batches in an optimiser step."),
    "batching": (Literal["pack", "tree", "pad", "bucket"], "How examples share rows."),
    "max_tokens": (int, "Tokens in a bucketed batch."),
    "max_examples": (int, "Rows in a bucketed batch."),
    "shuffle": (bool, "Shuffle each source, as is the default."),
    "shuffle_window": (int, "Examples shuffled together."),
    "overflow": (Literal["auto", "fit", "error"], "How many labels a long example may lose."),
    "seed": (int, "The seed of the shuffle."),
    "weight_by": (Literal["rows", "examples", "tokens", "labels"], "What weights are shares of."),
    "phases": (str, 'Later weights, as JSON: [{"from_row": 9000, "weights": [1, 3]}].'),
    "drop_last": (bool, "Leave out an epoch's last step, if it is not full."),
    "plan": (Literal["auto", "whole", "blocks"], "Plan all at once, or a few shards at a time."),
}


def with_loader_flags(command: Command) -> Command:
    """A command's `**options` are those of the flags that were given."""

    @functools.wraps(command)
    def run(**given: Any) -> None:
        given = {
            name: value for name, value in given.items() if name not in _FLAGS or value is not None
        }
        if "tokenizer" in given:
            given["tokenizer"] = tokenizer_of(given["tokenizer"])
        if "phases" in given:
            given["phases"] = _parsed(given["phases"])
        command(**given)

    *own, _ = inspect.signature(command).parameters.values()
    own += [
        inspect.Parameter(
            name,
            inspect.Parameter.KEYWORD_ONLY,
            default=None,
            annotation=Annotated[kind | None, typer.Option(help=text)],
        )
        for name, (kind, text) in _FLAGS.items()
    ]
    set_parameters(run, own)
    return run


def sources_of(given: list[str]) -> Any:
    """A recipe's path, or stores as a loader takes them."""
    from tokenloom.recipes.planning import is_recipe
    from tokenloom.recipes.recipe import split_weight

    if len(given) == 1 and is_recipe(given[0]):
        return given[0]
    entries = [(tokenloom.open(name), weight) for name, weight in map(split_weight, given)]
    if all(weight is None for _, weight in entries):
        return [store for store, _ in entries]
    return {store: 1 if weight is None else weight for store, weight in entries}


def _parsed(phases: str) -> Any:
    try:
        return json.loads(phases)
    except ValueError as error:
        raise UsageError(f"--phases takes JSON, and {quote(phases)} is not: {error}.") from None
