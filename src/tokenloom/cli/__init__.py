"""The command line: one module a command. Each imports what it needs only when it runs."""

import atexit
import gc
import os
import sys

import typer

from tokenloom import __version__
from tokenloom.cli import (
    build,
    check,
    convert,
    explore,
    export,
    info,
    plan,
    prune,
    score,
    show,
    verify,
)
from tokenloom.cli.flags import TakingLists
from tokenloom.cli.output import reporting_errors

# Plain help: drawing it with Rich would double the time to start.
app = typer.Typer(
    help="Raw examples in, exactly labelled training batches out.",
    no_args_is_help=True,
    rich_markup_mode=None,
    pretty_exceptions_enable=False,
    context_settings={"help_option_names": ["-h", "--help"]},
)
for command in (
    build.build,
    check.check,
    show.show,
    info.info,
    verify.verify,
    prune.prune,
    plan.plan,
    score.score,
    explore.explore,
    convert.convert,
    export.export,
):
    app.command(cls=TakingLists)(reporting_errors(command))


def _print_version(wanted: bool) -> None:
    if wanted:
        print(f"tokenloom {__version__}")
        raise typer.Exit


@app.callback()
def _options(
    version: bool = typer.Option(
        False, "--version", callback=_print_version, is_eager=True, help="Show the version."
    ),
) -> None:
    pass


def main() -> None:
    if sys.argv[1:2] in (["build"], ["check"]):
        gc.set_threshold(200_000)  # Imports and a vocabulary make many objects, and no garbage.
        atexit.register(gc.freeze)
        # These libraries would each start idle threads, and then workers could not be forked.
        os.environ.setdefault("TOKENIZERS_PARALLELISM", "false")
        os.environ.setdefault("OPENBLAS_NUM_THREADS", "1")
        os.environ.setdefault("JE_ARROW_MALLOC_CONF", "background_thread:false")
    for stream in (sys.stdout, sys.stderr):
        if hasattr(stream, "reconfigure"):
            stream.reconfigure(errors="backslashreplace")
    app(prog_name="tokenloom")
