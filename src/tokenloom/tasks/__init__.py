"""Tasks turn records into examples. A new one is a module and a line in `BUILT_IN`."""

from __future__ import annotations

from collections import Counter
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from functools import partial
from importlib import import_module
from typing import Any

from tokenloom.audio import headers
from tokenloom.log import Log
from tokenloom.options import Options
from tokenloom.reading.chunk import Chunk
from tokenloom.records.decoding import Decoder, Resolver
from tokenloom.tasks.base import Passes, RecordList, Records, Task
from tokenloom.tasks.chat import chat_task
from tokenloom.tasks.cloze import ClozeTask
from tokenloom.tasks.custom import CustomTask, Encode
from tokenloom.tasks.pairs import PairsTask
from tokenloom.tasks.speech import SpeechTask
from tokenloom.tasks.tagging import labels
from tokenloom.tasks.tagging.task import TaggingTask
from tokenloom.tasks.text import text_task
from tokenloom.tokenizers.base import Tokenizer

TaskFactory = Callable[[Tokenizer, Options], Task]
Reader = Callable[[Decoder, Chunk, Log], Records]
Survey = Callable[[Sequence[Any]], Counter[str]]


@dataclass(frozen=True)
class Kind:
    """For a first pass, `survey` counts what records hold, and `settle` makes options of that.

    `resolve` looks at the files that records refer to. `learn` makes the tokenizer, from the input
    and the one given. `read` gives a chunk's records, in a form of the task's own if it likes.
    """

    factory: TaskFactory
    survey: Survey | None = None
    settle: Callable[[Counter[str], Options], Options] | None = None
    resolve: Resolver | None = None
    learn: Callable[[Passes, object], Tokenizer] | None = None
    read: Reader = RecordList.read


def _molecules(module: str, name: str) -> Any:
    """One of the task's functions, imported when called: Arrow's kernels are slow to load."""
    return partial(_call, f"tokenloom.tasks.molecules.{module}", name)


def _call(module: str, name: str, *arguments: Any) -> Any:
    return getattr(import_module(module), name)(*arguments)


BUILT_IN = {
    "chat": Kind(chat_task),
    "text": Kind(text_task),
    "tagging": Kind(TaggingTask, labels.survey, labels.settle),
    "cloze": Kind(ClozeTask),
    "pairs": Kind(PairsTask),
    "speech": Kind(SpeechTask, resolve=headers.resolve),
    "molecules": Kind(
        _molecules("task", "MoleculesTask"),
        learn=_molecules("learning", "learn"),
        read=_molecules("reading", "read"),
    ),
}
registered: dict[str, Kind] = {}


def register_task(name: str, encode: Encode, *, pack: bool = False) -> None:
    """Add a next-token task. A dialect registered with `task=name` gives it its records.

    `encode(record, tokenizer)` returns or yields examples, each a mapping with `input_ids` and
    `labels`, and raises `BadRecord` to reject the record. `pack` makes packing the default.
    """
    registered[name] = Kind(partial(CustomTask, encode=encode, pack=pack))
