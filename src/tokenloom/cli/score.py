import os
import sys
from typing import Annotated, Any

import typer

import tokenloom
from tokenloom.cli.flags import AsJson, StorePath, with_options
from tokenloom.cli.output import list_findings, print_json, print_table


@with_options(kind="score_options")
def score(
    store: StorePath,
    model: Annotated[str, typer.Option(help="A hub name or a folder.")],
    out: Annotated[str, typer.Option(metavar="RUN", help="The folder to write.")],
    device: Annotated[str | None, typer.Option(help="Found by default.")] = None,
    max_tokens: Annotated[int | None, typer.Option(min=1, help="Tokens in a batch.")] = None,
    batch_size: Annotated[int | None, typer.Option(min=1, help="The most rows in a batch.")] = None,
    as_json: AsJson = False,
    **options: Any,
) -> None:
    """Run a model over a store, and keep its losses, predictions and metrics."""
    if not sys.stderr.isatty():
        os.environ.setdefault("HF_HUB_DISABLE_PROGRESS_BARS", "1")
    run = tokenloom.score(
        store, model, out, device=device, max_tokens=max_tokens, batch_size=batch_size, **options
    )
    if os.environ.get("RANK", "0") != "0":
        return
    list_findings(run.findings, most=20)
    if as_json:
        print_json(run.report)
        return

    from tokenloom.scoring.scorer import scorer_of

    for number, block in enumerate(scorer_of(run.manifest.task).summary(run.metrics)):
        print(end="\n" if number else "")
        print_table([[block]] if isinstance(block, str) else block)
