"""Tasks turn records into examples. A new one is a module and a line in `BUILT_IN`."""

from __future__ import annotations

from collections import Counter
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from functools import partial
from typing import Any

from tokenloom.audio import headers
from tokenloom.options import Options
from tokenloom.records.decoding import Resolver
from tokenloom.tasks.base import Task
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
Survey = Callable[[Sequence[Any]], Counter[str]]


@dataclass(frozen=True)
class Kind:
    """For a first pass, `survey` counts what records hold, and `settle` makes options of that.

    `resolve` looks at the files that records refer to.
    """

    factory: TaskFactory
    survey: Survey | None = None
    settle: Callable[[Counter[str], Options], Options] | None = None
    resolve: Resolver | None = None


BUILT_IN = {
    "chat": Kind(chat_task),
    "text": Kind(text_task),
    "tagging": Kind(TaggingTask, labels.survey, labels.settle),
    "cloze": Kind(ClozeTask),
    "pairs": Kind(PairsTask),
    "speech": Kind(SpeechTask, resolve=headers.resolve),
}
registered: dict[str, Kind] = {}


def register_task(name: str, encode: Encode, *, pack: bool = False) -> None:
    """Add a next-token task. A dialect registered with `task=name` gives it its records.

    `encode(record, tokenizer)` returns or yields examples, each a mapping with `input_ids` and
    `labels`, and raises `BadRecord` to reject the record. `pack` makes packing the default.
    """
    registered[name] = Kind(partial(CustomTask, encode=encode, pack=pack))
