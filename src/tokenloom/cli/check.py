import sys
from collections import defaultdict
from collections.abc import Iterable
from typing import Annotated, Any

import typer

import tokenloom
from tokenloom.cli.flags import TOKENIZER_HELP, Against, AsJson, Ngram, tokenizer_of, with_options
from tokenloom.cli.output import Sampler, describe_counts, harmless, print_finding, print_json, say
from tokenloom.core.errors import LEVELS, Finding

_PLACES_SHOWN = 5


@with_options()
def check(
    invocation: typer.Context,
    sources: Annotated[
        list[str],
        typer.Argument(
            metavar="RECIPE | SOURCE...",
            help="A recipe's YAML; or files, folders, globs, URLs or shard patterns.",
        ),
    ],
    tokenizer: Annotated[
        list[str] | None, typer.Option(help=f"{TOKENIZER_HELP} A recipe may name its own.")
    ] = None,
    against: Against = None,
    ngram: Ngram = None,
    as_json: AsJson = False,
    **options: Any,
) -> None:
    """Find every problem in the files, or in a recipe's sources, writing nothing."""
    from tokenloom.recipes.checking import RecipeOutcome, would_build

    # A flag's default must not override what a recipe says.
    given = {name: value for name, value in options.items() if _was_given(invocation, name)}
    checked = tokenloom.check(
        sources,
        tokenizer=tokenizer_of(tokenizer) if tokenizer else None,
        against=against,
        ngram=ngram,
        **given,
    )
    say(f"Detected {checked.summary['task']}: {checked.detected}.")
    if as_json:
        print_json(checked.summary, checked.lazy_findings)
    else:
        _print_groups(checked.lazy_findings)
        for source in checked.summary.get("sources", ()):
            print(harmless(_describe_source(source)))
        print(f"{describe_counts(checked.summary)}.")
    if not (checked.ok if isinstance(checked, RecipeOutcome) else would_build(checked, given)):
        raise typer.Exit(1)


def _was_given(invocation: typer.Context, name: str) -> bool:
    origin = invocation.get_parameter_source(name)
    return origin is not None and origin.name != "DEFAULT"


def _describe_source(source: dict[str, Any]) -> str:
    title = f"{source['name']} ({source['split']}{'' if source['ok'] else ', fails'})"
    return f"{title}: {source['detected']}; {describe_counts(source)}."


def _print_groups(findings: Iterable[Finding]) -> None:
    sampler, firsts = Sampler(_PLACES_SHOWN), defaultdict(list)
    for finding in filter(sampler.picks, findings):
        firsts[finding.level, finding.code].append(finding)
    for kind in sorted(firsts, key=lambda kind: (LEVELS.index(kind[0]), kind[1])):
        count = sampler.counts[kind]
        typer.secho(kind[1] + (f" × {count:,}" if count > 1 else ""), bold=True)
        for number, finding in enumerate(firsts[kind]):
            print_finding(finding, sys.stdout, brief=number > 0 and finding.level != "error")
        if more := count - len(firsts[kind]):
            print(f"… and {more:,} more. --json lists them all.")
        print()
    if not firsts:
        print("No problems found.")
