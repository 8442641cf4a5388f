"""Conversations as rows of a dialect: the way back from `dialects`."""

from collections.abc import Callable
from functools import partial
from typing import Any

from tokenloom.chat.dialects import anthropic, responses
from tokenloom.chat.messages import Conversation, Message, ToolCall
from tokenloom.chat.parts import as_json
from tokenloom.chat.tools import with_short_ids
from tokenloom.core.errors import BadRecord
from tokenloom.core.rows import Row
from tokenloom.core.spec import Lazy, Part


def openai_message(message: Message, *, weights: bool = True) -> Row:
    turn: Row = {"role": message.role}
    if message.content or not message.tool_calls:
        turn["content"] = message.content
    optional = {
        "reasoning_content": message.reasoning,
        "tool_calls": [_openai_call(call) for call in message.tool_calls],
        "tool_call_id": message.tool_call_id,
        "name": message.name,
    }
    turn |= {key: value for key, value in optional.items() if value}
    if weights and message.weight != 1:
        turn["weight"] = message.weight
    return turn


def _openai_call(call: ToolCall) -> Row:
    function = {"name": call.name, "arguments": as_json(call.arguments)}
    return {"id": call.id, "type": "function", "function": function}


def _openai(record: Conversation) -> Row:
    return {"messages": list(map(openai_message, record.messages)), **keys_beside_messages(record)}


def keys_beside_messages(record: Conversation) -> Row:
    return ({"tools": record.tools} if record.tools else {}) | _template_keys(record)


def _template_keys(record: Conversation) -> Row:
    variables = dict(record.template_args or {})
    keys = {"documents": variables.pop("documents", None), "chat_template_kwargs": variables}
    return {key: value for key, value in keys.items() if value}


def _mistral(record: Conversation) -> Row:
    """OpenAI's shape, within what mistral-finetune accepts."""
    if record.template_args:
        headline = "mistral-finetune cannot hold a template's variables"
        raise BadRecord("unsupported-message", headline, "Use --to openai.")
    for message in record.messages:
        if message.weight not in (0, 1):
            headline = f"mistral-finetune cannot hold a weight of {message.weight:g}"
            raise BadRecord("unsupported-message", headline, "Use --to openai.")
        if message.reasoning or (message.content and message.tool_calls):
            what = "reasoning" if message.reasoning else "text and a tool call in one message"
            raise BadRecord(
                "unsupported-message", f"mistral-finetune cannot hold {what}", "Use --to openai."
            )
    turns = [mistral_message(with_short_ids(each)) for each in record.messages]
    return {"messages": turns, **keys_beside_messages(record)}


def mistral_message(message: Message, *, weights: bool = True) -> Row:
    """Mistral has no developer, and only a tool's result has a name."""
    turn = openai_message(message, weights=weights)
    turn["role"] = "system" if message.role == "developer" else message.role
    if message.role != "tool":
        turn.pop("name", None)
    return turn


def _sharegpt(record: Conversation) -> Row:
    """LLaMA-Factory's ShareGPT. What that has no place for rides along as extra keys."""
    speakers = {"user": "human", "assistant": "gpt", "tool": "observation"}
    turns: list[Row] = []
    waiting: list[ToolCall] = []
    for message in record.messages:
        turn: Row = {"from": speakers.get(message.role, message.role), "value": message.content}
        if message.role == "tool":
            # The dialect has no ids, so only its place says which call a result answers.
            if not waiting or waiting.pop(0).id != message.tool_call_id:
                cause = "ShareGPT pairs results with calls by their order. Use --to openai."
                raise BadRecord("unsupported-message", "the tool results are out of order", cause)
        elif message.name:
            turn["name"] = message.name
        said = [turn] if message.content or not message.tool_calls else []
        if message.tool_calls:
            waiting = [*message.tool_calls, *waiting]
            calls = [
                {"name": call.name, "arguments": call.arguments} for call in message.tool_calls
            ]
            said.append(
                {"from": "function_call", "value": as_json(calls if calls[1:] else calls[0])}
            )
        if message.reasoning:
            said[0]["reasoning_content"] = message.reasoning
        turns += (
            said if message.weight == 1 else [{**each, "weight": message.weight} for each in said]
        )
    row: Row = {"conversations": turns, **_template_keys(record)}
    if (
        turns[0].keys() == {"from", "value"}
        and turns[0]["from"] == "system"
        and turns[0]["value"]
        and turns[1:]
    ):
        row["system"] = turns.pop(0)["value"]
    return (
        row | {"tools": as_json([tool["function"] for tool in record.tools])}
        if record.tools
        else row
    )


WRITERS: dict[str, Callable[[Conversation], Row]] = {
    "openai": _openai,
    "sharegpt": _sharegpt,
    "mistral": _mistral,
    "anthropic": anthropic.written,
    "responses": responses.written,
}


def writers(as_row: Callable[[Any, str], Row]) -> dict[str, Part]:
    """The formats of `convert`, for a task whose records `as_row(record, dialect)` can write."""

    def writer(dialect: str) -> Part:
        rows = Lazy("tokenloom.building.destination:json_rows")
        return partial(rows, as_row=lambda record: as_row(record, dialect))

    return {**{name: writer(name) for name in WRITERS}, "jsonl": writer("openai")}


def conversation_row(record: Conversation, dialect: str) -> Row:
    return WRITERS[dialect](record)
