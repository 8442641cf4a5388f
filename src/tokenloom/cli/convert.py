from typing import Annotated, Any, Literal

import typer

import tokenloom
from tokenloom.cli.flags import AsJson, Sources, with_options
from tokenloom.cli.output import list_findings, print_json, say
from tokenloom.errors import plural


@with_options("read", also=("on_error",))
def convert(
    sources: Sources,
    to: Annotated[
        Literal["openai", "sharegpt", "mistral", "nemo-tar"],
        typer.Option(help="The dialect to write, or tar shards."),
    ],
    out: Annotated[
        str,
        typer.Option(
            metavar="PATH", help="The file: JSON Lines, or an array if .json. Or a folder."
        ),
    ],
    shard_size: Annotated[int, typer.Option(min=1, help="Conversations in a tar shard.")] = 100,
    as_json: AsJson = False,
    **options: Any,
) -> None:
    """Write records in another dialect."""
    converted = tokenloom.convert(sources, to=to, out=out, shard_size=shard_size, **options)
    list_findings(converted.lazy_findings, every_error=False)
    counts = converted.summary
    say(f"Wrote {plural(counts['written'], 'record')} of {counts['records']:,} to {out}.")
    if as_json:
        print_json(counts, converted.lazy_findings)
