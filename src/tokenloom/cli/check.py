import sys
from collections import defaultdict
from collections.abc import Iterable
from typing import Annotated, Any

import typer

import tokenloom
from tokenloom.cli.flags import AsJson, Sources, Tokenizer, tokenizer_of, with_options
from tokenloom.cli.output import Sampler, describe_counts, print_finding, print_json, say
from tokenloom.core.errors import Finding

_PLACES_SHOWN = 5
_LEVELS = "error", "warning", "note"


@with_options()
def check(
    sources: Sources,
    tokenizer: Tokenizer,
    against: Annotated[
        list[str] | None, typer.Option(metavar="SOURCE", help="An evaluation set not to overlap.")
    ] = None,
    as_json: AsJson = False,
    **options: Any,
) -> None:
    """Find every problem in the files, writing nothing."""
    checked = tokenloom.check(
        sources, tokenizer=tokenizer_of(tokenizer), against=against, **options
    )
    say(f"Detected {checked.summary['task']}: {checked.detected}.")
    if as_json:
        print_json(checked.summary, checked.lazy_findings)
    else:
        _print_groups(checked.lazy_findings)
        print(f"{describe_counts(checked.summary)}.")
    if not (checked.ok or (checked.complete and options["on_error"] == "skip")):
        raise typer.Exit(1)


def _print_groups(findings: Iterable[Finding]) -> None:
    sampler, firsts = Sampler(_PLACES_SHOWN), defaultdict(list)
    for finding in filter(sampler.picks, findings):
        firsts[finding.level, finding.code].append(finding)
    for kind in sorted(firsts, key=lambda kind: (_LEVELS.index(kind[0]), kind[1])):
        count = sampler.counts[kind]
        typer.secho(kind[1] + (f" × {count:,}" if count > 1 else ""), bold=True)
        for number, finding in enumerate(firsts[kind]):
            print_finding(finding, sys.stdout, brief=number > 0 and finding.level != "error")
        if more := count - len(firsts[kind]):
            print(f"… and {more:,} more. --json lists them all.")
        print()
    if not firsts:
        print("No problems found.")
