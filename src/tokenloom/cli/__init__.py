"""The command line: one module a command. Each imports what it needs only when it runs."""

import atexit
import gc
import os
import sys
from collections.abc import Collection
from contextlib import suppress

import typer

from tokenloom import __version__
from tokenloom.cli import (
    batch,
    build,
    check,
    convert,
    explore,
    export,
    info,
    plan,
    prune,
    score,
    select,
    show,
    verify,
)
from tokenloom.cli.flags import TakingLists, with_flags
from tokenloom.cli.output import reporting_errors
from tokenloom.core import registry
from tokenloom.core.errors import UsageError
from tokenloom.core.spec import TaskSpec

_COMMANDS = (
    build.build,
    check.check,
    show.show,
    info.info,
    verify.verify,
    prune.prune,
    plan.plan,
    batch.batch,
    score.score,
    select.select,
    explore.explore,
    convert.convert,
    export.export,
)


def _print_version(wanted: bool) -> None:
    if wanted:
        print(f"tokenloom {__version__}")
        raise typer.Exit


def _options(
    version: bool = typer.Option(
        False, "--version", callback=_print_version, is_eager=True, help="Show the version."
    ),
) -> None:
    pass


def make_app(specs: Collection[TaskSpec]) -> typer.Typer:
    """The commands, with a flag for each option of these tasks."""
    # Plain help: drawing it with Rich would double the time to start.
    made = typer.Typer(
        help="Raw examples in, exactly labelled training batches out.",
        callback=_options,
        no_args_is_help=True,
        rich_markup_mode=None,
        pretty_exceptions_enable=False,
        context_settings={"help_option_names": ["-h", "--help"]},
    )
    for command in _COMMANDS:
        made.command(cls=TakingLists)(reporting_errors(with_flags(command, specs)))
    return made


app = make_app(registry.built_in().values())


def main() -> None:
    if sys.argv[1:2] in (["build"], ["check"], ["select"]):
        gc.set_threshold(200_000)  # Imports and a vocabulary make many objects, and no garbage.
        atexit.register(gc.freeze)
        # These libraries would each start idle threads, and then workers could not be forked.
        os.environ.setdefault("TOKENIZERS_PARALLELISM", "false")
        os.environ.setdefault("FASTOKENS_BPE_THREADS", "1")
        os.environ.setdefault("OPENBLAS_NUM_THREADS", "1")
        os.environ.setdefault("JE_ARROW_MALLOC_CONF", "background_thread:false")
    for stream in (sys.stdout, sys.stderr):
        if hasattr(stream, "reconfigure"):
            stream.reconfigure(errors="backslashreplace")
    if sys.argv[1:2] in (["build"], ["check"], ["convert"], ["score"], ["select"]):
        with suppress(UsageError):  # The command reports it, as it does any other.
            registry.load_plugins()
    whole = (
        make_app((registry.built_in() | registry.outside_tasks).values())
        if registry.outside_tasks
        else app
    )
    whole(prog_name="tokenloom")
