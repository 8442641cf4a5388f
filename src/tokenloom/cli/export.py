from typing import Annotated, Literal

import typer

import tokenloom
from tokenloom.cli.flags import AsJson, StorePath
from tokenloom.cli.output import print_json, say
from tokenloom.core.errors import plural


def export(
    store: StorePath,
    to: Annotated[
        Literal["parquet", "datasets", "megatron"], typer.Option(help="The format to write.")
    ],
    out: Annotated[
        str,
        typer.Option(metavar="PATH", help="The file, the folder, or the prefix of .bin and .idx."),
    ],
    as_json: AsJson = False,
) -> None:
    """Write a store's ids and labels for another trainer."""
    counts = tokenloom.export(store, to=to, out=out)
    say(f"Wrote {plural(counts['examples'], 'example')} to {out}.")
    if as_json:
        print_json(counts)
