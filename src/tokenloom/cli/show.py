import itertools
from typing import TYPE_CHECKING, Annotated, Any

import typer

import tokenloom
from tokenloom.cli.flags import AsJson, StorePath
from tokenloom.cli.output import harmless, print_json
from tokenloom.errors import UsageError

if TYPE_CHECKING:
    from rich.text import Text

    from tokenloom.store.store import Store

# Neighbouring tokens take the two styles in turn, so that their boundaries show.
_LABELLED = "black on #8fe3a0", "black on #c4f2cd"
_CONTEXT = "dim", "dim underline"


def show(
    store: StorePath,
    index: Annotated[
        int, typer.Option("--index", "-i", help="The first example to show, from 0.")
    ] = 0,
    count: Annotated[int, typer.Option("--count", "-n", min=1, help="How many to show.")] = 1,
    as_json: AsJson = False,
) -> None:
    """Show examples token by token, with the labelled ones in colour."""
    opened = tokenloom.open(store)
    if not -len(opened) <= index < len(opened):
        raise UsageError(f"There is no example {index}: {store} has {len(opened):,}.")
    first = index % len(opened)
    examples = [_describe(opened, n) for n in range(first, min(first + count, len(opened)))]
    if as_json:
        print_json({"examples": examples})
        return

    from rich.console import Console

    console = Console(highlight=False, markup=False, emoji=False, soft_wrap=True)
    colour = console.color_system is not None and not console.no_color
    legend = "green" if colour else "in ⟦ ⟧"
    for example in examples:
        # A decoder's labels follow the encoder's tokens.
        labelled = [label != -100 for label in example["labels"]]
        labelled[:0] = [False] * (len(example["tokens"]) - len(labelled))
        heading = (
            f"Example {example['index']:,} · {example['file']}:{example['line']} · "
            f"{len(labelled):,} tokens, {sum(labelled):,} labelled ({legend})"
        )
        console.print(harmless(heading), style="bold")
        texts = [
            harmless(text).replace("\n", "↵\n").replace("\t", "⇥") for text in example["tokens"]
        ]
        for clip in example.get("clips", ()):
            slots = slice(clip["first_slot"], clip["first_slot"] + clip["slots"])
            texts[slots] = [
                f"[♪ {clip['duration']:.2f} s, {clip['slots']} slots]",
                *[""] * (clip["slots"] - 1),
            ]
        if names := opened.label_names:
            texts = _with_tags(texts, example, names)
        console.print((_coloured if colour else _bracketed)(texts, labelled))
        for name, value in example.get("context", {}).items():
            names = opened.context[name]
            shown = "missing" if value is None else f"{value:g}" if names is None else names[value]
            console.print(harmless(f"  {name}: {shown}"))
        if fragments := example.get("fragments"):
            console.print(harmless(f"  fragments: {'  '.join(fragments)}"))
        for number, option in enumerate(example.get("options", ())):
            console.print(harmless(f"  {'✓' if number == example['answer'] else '·'} {option}"))


def _describe(store: "Store", index: int) -> dict[str, Any]:
    example = {
        key: value.tolist() if hasattr(value, "tolist") else value
        for key, value in store[index].items()
    }
    tokens = store.tokenizer.token_texts(example["input_ids"])
    if store.manifest.objective == "seq2seq":
        tokens += store.tokenizer.token_texts(example["labels"])
    return {"index": index, **example, "tokens": tokens}


def _with_tags(texts: list[str], example: dict[str, Any], names: list[str]) -> list[str]:
    """Each labelled piece followed by its tag, unless that is O."""
    tags = (names[label] if label >= 0 else "O" for label in example["labels"])
    return [
        text if tag == "O" else f"{text}/{harmless(tag)}"
        for text, tag in zip(texts, tags, strict=True)
    ]


def _coloured(texts: list[str], labelled: list[bool]) -> "Text":
    from rich.text import Text

    styles = ((_LABELLED if on else _CONTEXT)[number % 2] for number, on in enumerate(labelled))
    return Text.assemble(*zip(texts, styles, strict=True))


def _bracketed(texts: list[str], labelled: list[bool]) -> str:
    runs = itertools.groupby(zip(texts, labelled, strict=True), key=lambda token: token[1])
    return "".join(
        ("⟦{}⟧" if on else "{}").format("".join(text for text, _ in run)) for on, run in runs
    )
