import warnings
from collections.abc import Iterator
from typing import TYPE_CHECKING, Annotated, Any

import typer

import tokenloom
from tokenloom.cli.flags import AsJson
from tokenloom.cli.loading import RecipeOrStores, sources_of, with_loader_flags
from tokenloom.cli.output import harmless, print_json
from tokenloom.core.errors import plural

if TYPE_CHECKING:
    from tokenloom.display.tokens import Token


@with_loader_flags
def batch(
    sources: RecipeOrStores,
    step: Annotated[
        int,
        typer.Option(min=0, help="The rank's batch, from 0. An optimiser step has --accumulate."),
    ],
    rank: Annotated[int, typer.Option(min=0, help="The data-parallel rank.")] = 0,
    as_json: AsJson = False,
    **options: Any,
) -> None:
    """Show one batch of a run: its files, lines and text. The run is not replayed."""
    from tokenloom.recipes.planning import inspection_arguments

    tokenizer = options.pop("tokenizer", None)
    arguments, _ = inspection_arguments(sources_of(sources), options | {"rank": rank}, tokenizer)
    with warnings.catch_warnings(action="ignore", category=tokenloom.TokenloomWarning):
        loader = tokenloom.Loader(**arguments)
        found = loader.batch_at(step)
    examples = list(_examples(loader, found))
    facts = {"step": step, "rank": rank, "world_size": loader.world_size}
    facts |= {
        "optimiser_step": step // loader.accumulate + 1,
        "step_targets": found.step_targets or 0,
    }
    if as_json:
        print_json(facts | {"examples": [example for example, _ in examples]})
        return

    from tokenloom.cli.painting import Painter

    painter = Painter()
    labels = sum(example["targets"] for example, _ in examples)
    within = f", in optimiser step {facts['optimiser_step']:,} counting from 1"
    painter.heading(
        f"Batch {step:,} of rank {rank:,}{within}: {plural(len(examples), 'example')}, "
        f"{plural(labels, 'label')} ({painter.legend})"
    )
    for example, tokens in examples:
        source = f" · {example['source']}" * (len(loader.sources) > 1)
        painter.heading(
            f"\nRow {example['row']:,}{source} · {example['file']}:{example['line']} · "
            f"{len(tokens):,} tokens, {example['targets']:,} labelled"
        )
        painter.console.print(painter.painted(tokens))
        for line in example["notes"]:
            painter.console.print(harmless(f"  {line}"))


def _examples(loader: Any, found: Any) -> Iterator[tuple[dict[str, Any], list["Token"]]]:
    """Each example as the batch has it, which may be a piece of the store's."""
    import numpy as np

    from tokenloom.core.examples import IGNORE
    from tokenloom.display.cards import side_lines
    from tokenloom.display.tokens import tokens_of
    from tokenloom.training.paths import along, labels_along, paths_of

    names = [source.name for source in loader.sources for _ in source.stores]
    paths = paths_of(found)
    ids = along(paths, found["input_ids"])
    labels: Any
    if "labels" not in found:
        labels = [[IGNORE] * length for length in ids.lengths]
    elif loader.stores[0].schema.labels_stand_apart:
        labels = [each[each != IGNORE] if each.ndim else each for each in found["labels"]]
    else:
        labels = labels_along(paths, found)
    for number, (store, index) in enumerate(found.examples):
        own = {"input_ids": ids[number], "labels": labels[number]}
        tokens, info = tokens_of(loader.stores[store], own), found.info[number]
        facts = {
            "row": paths[number].item(0) // found["input_ids"].shape[1],
            "source": names[store],
        }
        facts |= {"index": index, "file": info["file"], "line": info["line"]}
        facts |= {"targets": int(np.sum(np.asarray(labels[number]) != IGNORE))}
        facts |= {"notes": list(side_lines(loader.stores[store], loader.stores[store][index]))}
        yield facts | {"text": "".join(token.text for token in tokens)}, tokens
