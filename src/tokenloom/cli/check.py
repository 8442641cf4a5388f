import sys
from collections import Counter, defaultdict
from collections.abc import Iterable
from typing import Annotated, Any

import typer

import tokenloom
from tokenloom.cli.flags import AsJson, Sources, Tokenizer, tokenizer_of, with_options
from tokenloom.cli.output import describe_counts, print_finding, print_json, say
from tokenloom.errors import Finding

_PLACES_SHOWN = 5
_LEVELS = "error", "warning", "note"


@with_options("read", "encode", "run")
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
    if not checked.ok and options["on_error"] == "fail":
        raise typer.Exit(1)


def _print_groups(findings: Iterable[Finding]) -> None:
    counts: Counter[tuple[int, str]] = Counter()
    firsts: dict[tuple[int, str], list[Finding]] = defaultdict(list)
    # A broken file must not hide behind another that has the same fault many times.
    files: dict[tuple[int, str], set[str | None]] = defaultdict(set)
    for finding in findings:
        counts[group := (_LEVELS.index(finding.level), finding.code)] += 1
        room = _PLACES_SHOWN * (1 if finding.file in files[group] else 4)
        if len(firsts[group]) < room:
            firsts[group].append(finding)
            files[group].add(finding.file)
    for group, count in sorted(counts.items()):
        typer.secho(group[1] + (f" × {count:,}" if count > 1 else ""), bold=True)
        for number, finding in enumerate(firsts[group]):
            print_finding(finding, sys.stdout, brief=number > 0 and finding.level != "error")
        if more := count - len(firsts[group]):
            print(f"… and {more:,} more. --json lists them all.")
        print()
    if not counts:
        print("No problems found.")
