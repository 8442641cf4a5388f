from typing import TYPE_CHECKING, Annotated, Any

import typer

import tokenloom
from tokenloom.cli.flags import AsJson, StorePath
from tokenloom.cli.output import harmless, print_json, say
from tokenloom.core.errors import UsageError

if TYPE_CHECKING:
    from tokenloom.cli.painting import Painter
    from tokenloom.store.store import Store


def show(
    store: StorePath,
    index: Annotated[
        int, typer.Option("--index", "-i", help="The first example to show, from 0.")
    ] = 0,
    count: Annotated[int, typer.Option("--count", "-n", min=1, help="How many to show.")] = 1,
    tree: Annotated[
        bool,
        typer.Option("--tree", help="Draw their whole records, with each shared beginning once."),
    ] = False,
    as_json: AsJson = False,
) -> None:
    """Show examples token by token, with the labelled ones in colour."""
    opened = tokenloom.open(store)
    if not -len(opened) <= index < len(opened):
        raise UsageError(f"There is no example {index}: {store} has {len(opened):,}.")
    first = index % len(opened)
    numbers = range(first, min(first + count, len(opened)))
    records = opened.group_offsets
    has_sides = bool(opened.schema.with_role("side"))
    if tree or has_sides:
        lead, last = records.searchsorted([numbers[0], numbers[-1]], "right")
        numbers = range(records[lead - 1], records[last])
    if as_json:
        print_json({"examples": [_describe(opened, number) for number in numbers]})
        return

    from tokenloom.cli.painting import Painter
    from tokenloom.display.cards import side_lines
    from tokenloom.display.tokens import tokens_of

    painter = Painter()
    if tree or has_sides:
        for own in [numbers] if tree else dict.fromkeys(map(opened.beside, numbers)):
            _draw_tree(opened, own, painter)
        return
    for number in numbers:
        tokens = tokens_of(opened, example := opened[number])
        labelled = sum(token.labelled for token in tokens)
        painter.heading(
            f"Example {number:,} · {example['file']}:{example['line']} · "
            f"{example['total_length']:,} tokens, {labelled:,} labelled ({painter.legend})"
        )
        painter.console.print(painter.painted(tokens))
        for line in side_lines(opened, example):
            painter.console.print(harmless(f"  {line}"))
    if _shares(opened) and not (first in records and first + 1 in records):
        say("Its record has other examples. --tree draws them together.")


def _shares(store: "Store") -> bool:
    return store.predicts_next_tokens and not store.schema.tells_equal_ids_apart


def _draw_tree(store: "Store", numbers: range, painter: "Painter") -> None:
    from rich.padding import Padding

    from tokenloom.display.cards import name_of, side_lines
    from tokenloom.display.tokens import tokens_of
    from tokenloom.display.trees import outline

    if not _shares(store):
        raise UsageError(f"The examples of {store.name} cannot share tokens, so there is no tree.")
    examples = [store[number] for number in numbers]
    names = [name_of(store, *each) for each in zip(examples, numbers, strict=True)]
    ids, labels = ([each[key] for each in examples] for key in ("input_ids", "labels"))
    stretches = list(outline(ids, labels, trunk=not store.schema.with_role("side")))
    distinct = sum(len(each.example["input_ids"]) for each in stretches)
    heading = (
        f"Examples {numbers[0]:,} to {numbers[-1]:,} · "
        f"{examples[0]['file']}:{examples[0]['line']} · "
        f"{distinct:,} tokens in place of {sum(each['total_length'] for each in examples):,}"
    )
    console = painter.console
    painter.heading(heading)
    for each in stretches:
        text = painter.painted(tokens_of(store, each.example))
        mark = "│   " * (each.indent - 1) + "├── " if each.indent else "● "
        console.print(mark + each.title(names), style="bold")
        console.print(
            Padding.indent(text, 4 * each.indent + 2 * (not each.indent)), soft_wrap=False
        )
    for line in dict.fromkeys(line for each in examples for line in side_lines(store, each)):
        console.print(harmless(f"  {line}"))


def _describe(store: "Store", index: int) -> dict[str, Any]:
    example = {
        key: value.tolist() if hasattr(value, "tolist") else value
        for key, value in store[index].items()
    }
    tokens = store.tokenizer.token_texts(example["input_ids"])
    if store.schema.decoder_labels and not store.label_names:
        tokens += store.tokenizer.token_texts(example["labels"])
    return {"index": index, **example, "tokens": tokens}
