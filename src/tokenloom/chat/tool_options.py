"""What a file's tools may lack or have gained, and the options that mend it."""

from __future__ import annotations

import re
from collections.abc import Callable
from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Any

import msgspec
from msgspec.structs import replace

from tokenloom.chat.messages import Conversation
from tokenloom.chat.options import ChatOptions
from tokenloom.chat.tools import parse_tools
from tokenloom.core.errors import BadRecord, UsageError
from tokenloom.core.options import Option

if TYPE_CHECKING:
    from tokenloom.core.log import Log

# Not within a string, whose quotes are escaped, and not a schema's default, which is often null.
_NULL_KEY = re.compile(rb'":null(?<!\\":null)(?<!"default":null)')
_MISSING = (
    "conversations that call tools, and have no schemas for them: {count}\n"
    "The model would learn to call tools that it was not shown. Pass their schemas as --tools FILE."
)
_REPEATED = (
    "conversations whose system prompt lists their tools already: {count}\n"
    "The template lists them again. To keep only the system prompt's, pass --tools none."
)
_NULLS = (
    "conversations with nulls in their tools' schemas or arguments: {count}\n"
    "Dataset.to_json gives each object its neighbours' keys, as nulls, and the model would learn "
    "them. Unless they are meant, pass --drop-nulls."
)


def _schemas(given: Any) -> Any:
    if given == "none":
        return []
    try:
        listed = (
            Path(given).expanduser().read_text("utf-8-sig") if isinstance(given, str) else given
        )
        tools = list(parse_tools(listed, {}))
    except (OSError, UnicodeError, BadRecord) as error:
        raise UsageError(f"tools takes a JSON file of tools' schemas, or none: {error}") from None
    if isinstance(given, str) and not tools:
        raise UsageError(f"{given} lists no tools. To drop the records' own, pass --tools none.")
    return tools


class ToolOptions(ChatOptions, total=False):
    tools: Annotated[
        Any,
        Option(
            "A JSON file of schemas, for conversations that have no tools; or none, to drop all.",
            stage="read",
            metavar="FILE",
            tidy=_schemas,
            flag=str,
        ),
    ]
    drop_nulls: Annotated[
        bool, Option("Leave out null keys of tools' schemas and arguments.", False, "read")
    ]


def mending(options: ToolOptions) -> Callable[[Conversation], None] | None:
    """What changes a conversation as the options say, if they say anything."""
    tools, drop_nulls = options["tools"], options["drop_nulls"]

    def mend(record: Conversation) -> None:
        if tools is not None and not (tools and record.tools):
            record.tools = tuple(tools)
        if drop_nulls:
            _drop_nulls(record)

    return mend if drop_nulls or tools is not None else None


def _drop_nulls(record: Conversation) -> None:
    record.tools = tuple(map(_without_nulls, record.tools))
    for number, message in enumerate(record.messages):
        calls = [replace(c, arguments=_without_nulls(c.arguments)) for c in message.tool_calls]
        record.messages[number] = replace(message, tool_calls=tuple(calls))


def _without_nulls(value: Any) -> Any:
    if isinstance(value, dict):
        return {key: _without_nulls(item) for key, item in value.items() if item is not None}
    return list(map(_without_nulls, value)) if isinstance(value, list) else value


def report_tools(record: Conversation, log: Log) -> None:
    calls = [call for message in record.messages for call in message.tool_calls]
    if not (calls or record.tools):
        return
    first = record.messages[0]
    system = first.content if first.role in ("system", "developer") else ""
    if not record.tools and not all(call.name in system for call in calls):
        log.tally("warning", "missing-tools", record.line, _MISSING)
    elif record.tools and "<tools>" in system:
        log.tally("warning", "repeated-tools", record.line, _REPEATED)
    if _NULL_KEY.search(msgspec.json.encode((record.tools, calls))):
        log.tally("warning", "null-keys", record.line, _NULLS)
