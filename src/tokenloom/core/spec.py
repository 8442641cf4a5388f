"""All that a task declares. Shared code finds a task's parts here, and nowhere else.

A spec is read whenever tokenloom starts, so it imports little: `Lazy` names the heavy parts.
"""

from __future__ import annotations

from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, field
from functools import cached_property
from pkgutil import resolve_name
from typing import Any, Literal

from tokenloom.core.options import NoOptions, Options
from tokenloom.core.records import Dialect

Part = Callable[..., Any]


@dataclass(frozen=True)
class Lazy:
    """A function or class, given as `module:name`, that is imported when first called."""

    path: str

    @cached_property
    def loaded(self) -> Any:
        return resolve_name(self.path)

    def __call__(self, *arguments: Any, **keywords: Any) -> Any:
        return self.loaded(*arguments, **keywords)


def loaded(part: Part) -> Any:
    return part.loaded if isinstance(part, Lazy) else part


@dataclass(frozen=True, eq=False)
class Container:
    """One kind of file.

    Args:
        name: Its name, as `InputFile.named` gives it for a file with one of its extensions.
        extensions: In lower case, with the dot. A folder is searched for these.
        recognises: Whether an `InputFile` is one, by its name or its first bytes.
        cut: `cut(file)` gives an `InputFile`'s chunks, and sets its `format`.
        priority: Of the containers that recognise a file, the one with the lowest reads it.
        binary: It gets the bytes as they are. Any other gets them as UTF-8.
        only_alone: In a folder that has other data, such a file is passed over.
    """

    name: str
    extensions: tuple[str, ...]
    recognises: Part
    cut: Part
    priority: int = 0
    binary: bool = False
    only_alone: bool = False


@dataclass(frozen=True)
class TokenizerKind:
    """A tokenizer of a task's own, which users name as `PREFIX:…`.

    Args:
        prefix: What comes before the colon.
        fetch: `fetch(rest)` gives its files, as a dict of name to bytes.
        file: The file by which it is known among a store's.
        load: `load(files)` gives the `Tokenizer`.
    """

    prefix: str
    fetch: Part
    file: str
    load: Part


@dataclass(frozen=True, kw_only=True)
class TaskSpec:
    """A task. Only `name` and `encoder` are needed. `examples/outside_task.py` is a whole one."""

    name: str
    encoder: Part
    """`encoder(tokenizer, options)` gives the `Encoder`, which turns records into examples."""

    # Options
    options: type = Options
    """A `TypedDict` that extends `Options`. Each key becomes a keyword and a flag."""
    prepare_options: Part | None = None
    """`(options, tokenizer)` gives the options with what they imply, or refuses them. It is asked
    in every build, before the task is known."""
    evaluation_options: Mapping[str, Any] = field(default_factory=dict)
    """What to change in the options, to read an evaluation set with them."""
    as_built: Part | None = None
    """`(record, options)` gives a record as a build has it when it takes its hash."""

    # Reading
    dialects: Sequence[Dialect] = ()
    keys: Sequence[str] = ()
    """Those that its dialects read. They match in any letter case, and mark a table's header."""
    keys_enough_alone: Sequence[str] = ()
    """Those of which one is enough to mark a header."""
    containers: Sequence[Container] = ()
    prepare_inputs: Part | None = None
    """`(inputs, options)` gives the inputs, joined with any files that its options name."""
    prepare_row: Part | None = None
    """`(row, options)` gives the row itself, or another for a dialect to read in its place."""
    mending: Part | None = None
    """`(options)` gives a function that changes each record in place, or None."""
    way_in: Part | None = None
    """`(row)` gives advice for a row in no known format that is nearly one of its own, or None."""
    shortcuts: Mapping[str, Part] = field(default_factory=dict)
    """For a kind of chunk: `(line)` gives a record and its unread keys faster, or else None."""
    key_advice: Part = Lazy("tokenloom.records.unread:KeyAdvice")
    """The `KeyAdvice` that says which unread keys matter."""

    # Building
    read: Part = Lazy("tokenloom.building.encoder:read_records")
    """`(decoder, chunk, log)` gives a chunk's `Records`, in a form of its own if it likes."""
    survey: Part | None = None
    """A first pass: `(records)` gives a `Counter` of what they hold."""
    settle: Part | None = None
    """`(counter, options)` gives the options, with what the whole survey has found."""
    learn: Part | None = None
    """`(passes, tokenizer)` gives the tokenizer to use, and may go over the input to make it."""
    resolve: Part | None = None
    """`(records, chunk, options)` gives each with what the files that it names say of it."""
    inspect: Part | None = None
    """For `check`: `(record)` yields the code and message of each warning."""
    tokenizers: Sequence[TokenizerKind] = ()
    writers: Mapping[str, Part] = field(default_factory=dict)
    """The formats of `convert`: `(Destination)` is a context that gives a function of a record."""

    # Selecting
    words_in: Literal["records", "tokens"] | None = "tokens"
    """Where near duplicates and overlap are found: in its records' `passages`, or in its decoded
    tokens. With None, its records are only ever equal or not."""
    turn_opening: Part | None = None
    """`(tokenizer, manifest)` gives the text that its template puts before a user's turn."""

    # Stores and batches
    complete_example: Part | None = None
    """`(store, example)` adds to what `store[i]` gives."""
    hashes_prompts: bool = False
    """Whether a record's hash is of its prompt alone. A tree keeps such neighbours together."""
    exported: Part | None = None
    """`(store)` gives the Arrow schema and batches that `export` writes, if not ids and labels.
    They have a row for each example, or for each record if that has sides."""
    prompting: Part | None = None
    """`(tokenizer, manifest)` gives the `Prompting` that `save_pretrained` hands to inference."""
    splits: Mapping[str, Part] = field(default_factory=dict)
    """For `store.split(by=…)`: `(store, fraction, key)` gives which examples to hold out."""
    objective: Part | None = None
    """Gives the default `Objective`, whose name its encoder states. Those of format 1 need none."""
    batch_step: Part | None = None
    """`(BatchSetup)` gives the `BatchStep` that adds its own arrays to each batch."""
    loader_options: type = NoOptions
    """A `TypedDict` of keywords of `Loader`, for its batch step."""

    # Scoring and showing
    scorer: Part | None = Lazy("tokenloom.scoring.language:LanguageScorer")
    """Its subclass of `Scorer`, or None if it cannot be scored."""
    score_options: type = NoOptions
    """A `TypedDict` of keywords and flags of `score`."""
    side_lines: Part | None = None
    """`(store, example)` gives lines of text to show under an example."""
    span_text: Part | None = None
    """`(span)` gives the text to show in place of a span's tokens."""
    explorer: Part = Lazy("tokenloom.explorer.views.language:LanguageViews")
    """Its subclass of `TaskViews`: its queries, cards and pages."""
