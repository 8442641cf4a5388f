import os
from typing import Annotated

import typer

from tokenloom.cli.output import say


def explore(
    path: Annotated[str, typer.Argument(metavar="STORE_OR_RUN")],
    port: Annotated[
        int | None, typer.Option(min=1, max=65535, help="By default, the first free one from 8501.")
    ] = None,
    html: Annotated[
        str | None, typer.Option(metavar="FILE", help="Write one self-contained report instead.")
    ] = None,
    model: Annotated[
        str | None, typer.Option(help="In place of the one that the run names.")
    ] = None,
    compare: Annotated[
        str | None, typer.Option(metavar="RUN", help="Another run to compare it with.")
    ] = None,
) -> None:
    """See the data and the model's errors in a browser, and mend them."""
    from tokenloom.explorer.report import write_report
    from tokenloom.explorer.server import serve
    from tokenloom.explorer.watching import Watched

    os.environ.setdefault("HF_HUB_DISABLE_PROGRESS_BARS", "1")
    watched = Watched(path, model, compare)
    if html:
        write_report(watched.subject(), html)
        say(f"Wrote {html}.")
    else:
        serve(
            watched, port, lambda address: say(f"Exploring {path} at {address} (Ctrl-C stops it).")
        )
