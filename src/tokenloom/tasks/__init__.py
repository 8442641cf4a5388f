"""Tasks turn records into examples. A new one is a module and a line in `BUILT_IN`."""

from __future__ import annotations

from collections.abc import Callable
from functools import partial

from tokenloom.options import Options
from tokenloom.tasks.base import Task
from tokenloom.tasks.chat import chat_task
from tokenloom.tasks.custom import CustomTask, Encode
from tokenloom.tasks.text import text_task
from tokenloom.tokenizers.base import Tokenizer

TaskFactory = Callable[[Tokenizer, Options], Task]

BUILT_IN: dict[str, TaskFactory] = {"chat": chat_task, "text": text_task}
registered: dict[str, TaskFactory] = {}


def register_task(name: str, encode: Encode, *, pack: bool = False) -> None:
    """Add a next-token task. A dialect registered with `task=name` gives it its records.

    `encode(record, tokenizer)` returns or yields examples, each a mapping with `input_ids` and
    `labels`, and raises `BadRecord` to reject the record. `pack` makes packing the default.
    """
    registered[name] = partial(CustomTask, encode=encode, pack=pack)
