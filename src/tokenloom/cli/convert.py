from typing import Annotated, Any

import typer

import tokenloom
from tokenloom.cli.flags import AsJson, with_options
from tokenloom.cli.output import list_findings, print_json, say
from tokenloom.core.errors import plural


@with_options(
    lambda name, option: option.stage == "read" or name in ("on_error", "skip_damaged_files"),
    choices={"to": lambda spec: [*spec.writers, "source"]},
)
def convert(
    to: Annotated[
        str, typer.Option(help="A dialect or tar shards; or for a view, its source's own.")
    ],
    out: Annotated[
        str,
        typer.Option(
            metavar="PATH", help="The file: JSON Lines, or an array if .json. Or a folder."
        ),
    ],
    sources: Annotated[
        list[str] | None,
        typer.Argument(metavar="[SOURCE]...", help="By default, those that the corrections name."),
    ] = None,
    corrections: Annotated[
        str | None, typer.Option(metavar="FILE", help="Corrections that the explorer recorded.")
    ] = None,
    shard_size: Annotated[int, typer.Option(min=1, help="Conversations in a tar shard.")] = 100,
    as_json: AsJson = False,
    **options: Any,
) -> None:
    """Write records in another dialect, or a view's as its source has them."""
    converted = tokenloom.convert(
        sources or None, to=to, out=out, shard_size=shard_size, corrections=corrections, **options
    )
    list_findings(converted.lazy_findings)
    counts = converted.summary
    mended = f", with {plural(counts['corrected'], 'correction')}" if corrections else ""
    say(f"Wrote {plural(counts['written'], 'record')} of {counts['records']:,} to {out}{mended}.")
    if as_json:
        print_json(counts, converted.lazy_findings)
