import os
import time
from typing import Annotated, Any

import typer

import tokenloom
from tokenloom.cli.flags import AsJson, Sources, Tokenizer, tokenizer_of, with_options
from tokenloom.cli.output import describe_counts, list_findings, print_json, say
from tokenloom.core.errors import UsageError


@with_options()
def build(
    sources: Sources,
    tokenizer: Tokenizer,
    out: Annotated[str, typer.Option(metavar="STORE", help="The folder to write.")],
    as_json: AsJson = False,
    **options: Any,
) -> None:
    """Tokenize and label files, and write a store."""
    if options.get("dedupe") and "near" in sources and not os.path.exists("near"):
        raise UsageError(
            "Here --dedupe takes no value, and removes equal records. For near ones, build and "
            "then run `tokenloom select STORE --dedupe near`."
        )
    start = time.monotonic()
    store = tokenloom.build(sources, tokenizer=tokenizer_of(tokenizer), out=out, **options)
    say(f"Detected {store.task}: {store.manifest.detected}.")
    list_findings(store.iter_findings())
    say(f"Built {out} in {time.monotonic() - start:.1f} s: {describe_counts(store.summary)}.")
    if as_json:
        print_json(store.summary, store.iter_findings())
