import os
from typing import TYPE_CHECKING, Annotated, Any, Literal

import typer

import tokenloom
from tokenloom.cli.flags import Against, AsJson, Ngram, StorePath, with_options
from tokenloom.cli.output import describe_selection, harmless, print_json, say
from tokenloom.core.errors import UsageError, plural

if TYPE_CHECKING:
    from tokenloom.store.store import Store


@with_options(lambda name, option: name in ("workers", "executor", "ray_address"))
def select(
    store: StorePath,
    where: Annotated[
        str | None,
        typer.Option(
            metavar="SQL", help="Keep the records of which this is true, as DuckDB reads it."
        ),
    ] = None,
    run: Annotated[
        str | None,
        typer.Option("--run", metavar="RUN", help="Gives --where its columns, such as mean_loss."),
    ] = None,
    against: Against = None,
    ngram: Ngram = None,
    dedupe: Annotated[
        Literal["exact", "near"] | None, typer.Option(help="Keep the first of such duplicates.")
    ] = None,
    threshold: Annotated[
        float | None,
        typer.Option(help="The Jaccard index from which two are near. 0.8 by default."),
    ] = None,
    out: Annotated[
        str | None, typer.Option(metavar="VIEW", help="The file to write. Without it, only count.")
    ] = None,
    removed: Annotated[
        str | None,
        typer.Option(metavar="FILE", help="List each removed record and why, as JSON Lines."),
    ] = None,
    as_json: AsJson = False,
    **options: Any,
) -> None:
    """Filter a store, remove duplicates and leaks, and save the rest as a view."""
    opened = tokenloom.open(store)
    if removed:
        _check_list(opened, removed, [store, out or "", *(against or ())])
    rules: dict[str, Any] = {"where": where, "run": run, "against": against or None, "ngram": ngram}
    view = tokenloom.select(opened, **rules, dedupe=dedupe, threshold=threshold, out=out, **options)
    if removed:
        _write_list(view, removed)
    if as_json:
        own = {name: view.summary[name] for name in ("examples", "tokens", "targets")}
        print_json(view.selections[-1] | own)
    else:
        print(harmless("\n".join(describe_selection(view.selections[-1]))))
    held = f"{plural(len(view), 'example')}, {plural(view.summary['tokens'], 'token')}"
    say(f"Wrote {out}: {held}." if out else f"That leaves {held}. Pass --out to save them.")


def _check_list(store: "Store", path: str, others: list[str]) -> None:
    from tokenloom.building.source_files import refuse_as_output

    refuse_as_output(store, path)
    if os.path.realpath(path) in map(os.path.realpath, others):
        raise UsageError(
            f"{path} is already used by this command. Choose a new name for --removed."
        )
    if not path.lower().endswith((".jsonl", ".ndjson")):
        raise UsageError(f"--removed writes JSON Lines, so end {path} in .jsonl.")


def _write_list(view: "Store", path: str) -> None:
    import msgspec

    from tokenloom.store.files import local_path, replacing

    assert view.removed is not None
    with replacing(local_path(path)) as partial, partial.open("wb") as file:
        for batch in view.removed.to_batches(1 << 14):
            file.write(msgspec.json.Encoder().encode_lines(batch.to_pylist()))
