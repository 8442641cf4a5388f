"""What `check` looks for in a sound record: things that build, and harm training."""

from collections.abc import Iterator
from typing import Any

from xxhash import xxh3_64_intdigest

from tokenloom.errors import quote
from tokenloom.records.types import Conversation, Document, Pair, Record, ToolCall

_DISTINCTIVE_WORDS = 8


def warnings_for(record: Record) -> Iterator[tuple[str, str]]:
    """Each warning's code and message."""
    if not isinstance(record, Conversation):
        return
    declared = {tool["function"]["name"]: tool["function"] for tool in record.tools}
    for number, message in enumerate(record.messages, 1):
        for call in message.tool_calls:
            calls = f"message {number} calls {quote(call.name)}"
            if call.name not in declared:
                harm = "It teaches the model to invent tools."
                yield "undeclared-tool", f"{calls}, which is not among its tools\n{harm}"
            elif missing := _missing_arguments(call, declared[call.name]):
                yield "missing-argument", f"{calls} without the required {', '.join(missing)}"


def _missing_arguments(call: ToolCall, function: dict[str, Any]) -> list[str]:
    parameters = function.get("parameters")
    required = parameters.get("required") if isinstance(parameters, dict) else None
    # Some files have `required` beside `parameters` instead of inside it.
    required = required or function.get("required")
    names = required if isinstance(required, list) else []
    return [quote(name) for name in names if isinstance(name, str) and name not in call.arguments]


def question_keys(record: Record) -> list[int]:
    """Hashes that two records share if they ask the same thing, whatever the case and spacing.

    One is of all that the user says, and one is of each user turn that is too long to be common.
    """
    if isinstance(record, Conversation):
        texts = [message.content for message in record.messages if message.role == "user"]
    else:
        texts = [record.text] if isinstance(record, Document) else []
        texts = [record.source] if isinstance(record, Pair) else texts
    turns = [text.casefold().split() for text in texts]
    whole = [word for turn in turns for word in turn]
    if not whole:
        return [record.hash()]
    stretches = [whole, *(turn for turn in turns if len(turn) >= _DISTINCTIVE_WORDS)]
    return list(dict.fromkeys(xxh3_64_intdigest(" ".join(words).encode()) for words in stretches))
