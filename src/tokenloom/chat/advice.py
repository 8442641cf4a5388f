"""What `check` looks for in a sound conversation: things that build, and harm training."""

from collections.abc import Iterator
from typing import Any

from tokenloom.chat.messages import Conversation, ToolCall
from tokenloom.chat.tool_schemas import faults_of
from tokenloom.core.errors import quote


def warnings_for(record: Conversation) -> Iterator[tuple[str, str]]:
    """Each warning's code and message."""
    declared = {tool["function"]["name"]: tool["function"] for tool in record.tools}
    for function in declared.values():
        yield from faults_of(function)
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
