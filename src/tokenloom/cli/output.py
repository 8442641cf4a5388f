"""What commands print: results on standard output, and messages on standard error."""

import dataclasses
import functools
import json
import os
import re
import sys
import warnings
from collections import Counter
from collections.abc import Callable, Iterable, Mapping
from typing import Any, TextIO

import typer

from tokenloom.core.errors import DataError, Finding, TokenloomError, UsageError, plural
from tokenloom.core.options import as_list

_COLOURS = {"error": "red", "warning": "yellow", "note": "cyan"}
_ERRORS_SHOWN = 10
_CONTROL = re.compile(r"[\x00-\x08\x0b-\x1f\x7f-\x9f]")


def harmless(text: str) -> str:
    """Text from a user's data, with nothing left in it that a terminal would obey."""
    return _CONTROL.sub(lambda found: ascii(found[0])[1:-1], text)


def say(message: str) -> None:
    print(harmless(message), file=sys.stderr)


def print_json(fields: Mapping[str, Any], findings: Iterable[Finding] | None = None) -> None:
    """Findings are written one by one, since there may be millions."""
    if findings is None:
        print(json.dumps(fields))
        return
    sys.stdout.write(json.dumps({**fields, "findings": []}).removesuffix("]}"))
    for number, finding in enumerate(findings):
        sys.stdout.write((", " if number else "") + json.dumps(dataclasses.asdict(finding)))
    sys.stdout.write("]}\n")


def print_finding(finding: Finding, file: TextIO, *, brief: bool = False) -> None:
    text = harmless(str(finding).partition("\n")[0] if brief else str(finding))
    level = f"{finding.level}:"
    coloured = text.replace(level, typer.style(level, _COLOURS[finding.level], bold=True), 1)
    typer.echo(text if os.environ.get("NO_COLOR") else coloured, file)


class Sampler:
    """Picks the first few findings of each code, so that no file hides behind another's faults."""

    def __init__(self, most: int) -> None:
        self._most = most
        self.counts: Counter[tuple[str, str]] = Counter()
        self.shown: Counter[tuple[str, str]] = Counter()
        self._files: set[tuple[str, str, str | None]] = set()

    def picks(self, finding: Finding) -> bool:
        self.counts[kind := (finding.level, finding.code)] += 1
        place = *kind, finding.file
        if self.shown[kind] >= self._most * (1 if place in self._files else 4):
            return False
        self.shown[kind] += 1
        self._files.add(place)
        return True


def list_findings(findings: Iterable[Finding], most: int = 3) -> None:
    """On standard error: the first few of each code, and a count of the rest."""
    sampler = Sampler(most)
    for finding in filter(sampler.picks, findings):
        repeated = sampler.shown[finding.level, finding.code] > 1 and finding.level != "error"
        print_finding(finding, sys.stderr, brief=repeated)
    for (_, code), count in (sampler.counts - sampler.shown).items():
        say(f"… and {count:,} more ({code}). --json lists them all.")


def print_table(rows: list[list[str]]) -> None:
    """Names on the left, and figures aligned on the right."""
    rows = [[harmless(cell) for cell in row] for row in rows]
    widths = [max(map(len, column)) for column in zip(*rows, strict=True)]
    for name, *figures in rows:
        print("  ".join([name.ljust(widths[0]), *map(str.rjust, figures, widths[1:])]).rstrip())


def describe_counts(counts: Mapping[str, Any]) -> str:
    left_out = [f"{counts[name]:,} {name}" for name in ("rejected", "filtered") if counts[name]]
    records = plural(counts["records"], "record") + (
        f" ({', '.join(left_out)})" if left_out else ""
    )
    share = counts["targets"] / max(counts["tokens"], 1)
    # A decoder's labels are not among the tokens, and may outnumber them.
    labelled = f"labelled ({share:.0%})" if share <= 1 else "labels"
    return (
        f"{records} → {plural(counts['examples'], 'example')}, "
        f"{plural(counts['tokens'], 'token')}, {counts['targets']:,} {labelled}"
    )


def describe_selection(selection: Mapping[str, Any]) -> list[str]:
    """A line for what it kept, and one for each rule."""
    rules, lines = (
        selection["rules"],
        [f"Kept {selection['kept']:,} of {plural(selection['records'], 'record')}."],
    )
    against = ", ".join(as_list(rules.get("against", ())))
    reasons = {
        "where": f"fail {rules.get('where')}",
        "overlap": f"overlap {against}",
        "duplicate": "repeat an earlier record",
        "near-duplicate": f"nearly repeat one, at {rules.get('threshold')} or more",
    }
    width = len(f"{max(selection['removed'].values(), default=0):,}")
    return lines + [
        f"  {n:>{width},} {reasons[reason]}" for reason, n in selection["removed"].items()
    ]


def reporting_errors(command: Callable[..., None]) -> Callable[..., None]:
    """Turn the errors that a user can mend into a message and an exit status."""

    @functools.wraps(command)
    def run(**arguments: Any) -> None:
        try:
            with warnings.catch_warnings():
                warnings.showwarning = lambda message, *_, **__: say(f"warning: {message}")
                command(**arguments)
        except DataError as error:
            list_findings(error.lazy_findings, _ERRORS_SHOWN)
            if error.summary:
                say(error.summary)
            if arguments.get("as_json"):
                print_json(error.report, error.lazy_findings)
            raise typer.Exit(1) from None
        except BrokenPipeError:
            raise
        except (TokenloomError, OSError, MemoryError) as error:
            lack = "There is not enough memory. Try fewer --workers, or fewer --shard-bytes."
            say(f"error: {lack if isinstance(error, MemoryError) else error}")
            if arguments.get("as_json"):
                print_json({"error": str(error)})
            raise typer.Exit(2 if isinstance(error, UsageError) else 1) from None

    return run
