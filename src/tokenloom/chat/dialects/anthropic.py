"""Anthropic's Messages: calls and results are blocks of a message's content."""

from itertools import groupby

from tokenloom.chat.dialects.requests import refuse_extras, system_apart
from tokenloom.chat.messages import Conversation, Message
from tokenloom.chat.parts import HIDDEN_REASONING, keyed, text_of
from tokenloom.core.rows import Row
from tokenloom.records import fields

_OWN_BLOCKS = "tool_use", "tool_result", "redacted_thinking"
_NO_PARAMETERS = {"type": "object", "properties": {}}


def matches(row: Row) -> bool:
    if type(messages := row.get("messages")) is not list:
        return False
    return any(type(turn) is dict and has_blocks(turn) for turn in messages)


def has_blocks(turn: Row) -> bool:
    """Whether it has any that OpenAI's messages cannot."""
    content = turn.get("content")
    return type(content) is list and any(
        type(block) is dict and block.get("type") in _OWN_BLOCKS for block in content
    )


def as_openai(turn: Row) -> list[Row]:
    """A message's results, each a turn, and then the rest of it."""
    results, calls, others = [], [], []
    for entry in turn.pop("content"):
        block = keyed(entry, "a block of its content")
        if (kind := block.get("type")) == "tool_use":
            calls.append(block)
        elif kind == "tool_result":
            results.append(_result(block, turn))
        elif kind == "redacted_thinking":
            turn[HIDDEN_REASONING] = True
        else:
            others.append(block)
    if results and not (others or calls):
        fields.take(turn, "role", "from")
        return [*results[:-1], turn | results[-1]]
    if calls:
        turn["tool_calls"] = [*calls, *(turn.get("tool_calls") or ())]
    return [*results, turn | {"content": others}]


def _result(block: Row, turn: Row) -> Row:
    del block["type"]
    call_id, content = block.pop("tool_use_id", None), block.pop("content", None)
    if isinstance(content, list):
        content = text_of(content, turn, "a result")
    fields.leave({key: value for key, value in block.items() if value}, turn, "content[]")
    return {"role": "tool", "tool_call_id": call_id, "content": content}


def written(record: Conversation) -> Row:
    refuse_extras(record, "Anthropic's Messages")
    system, messages = system_apart(record.messages)
    turns: list[Row] = []
    for are_results, run in groupby(messages, lambda message: message.role == "tool"):
        if are_results:
            turns.append({"role": "user", "content": list(map(_result_block, run))})
        else:
            turns += map(_turn, run)
    row = {"system": system, "messages": turns, "tools": list(map(_tool, record.tools))}
    return {key: value for key, value in row.items() if value}


def _result_block(result: Message) -> Row:
    return {"type": "tool_result", "tool_use_id": result.tool_call_id, "content": result.content}


def _turn(message: Message) -> Row:
    role = "system" if message.role == "developer" else message.role
    if not (message.reasoning or message.tool_calls):
        return {"role": role, "content": message.content}
    blocks: list[Row] = []
    if message.reasoning:
        blocks.append({"type": "thinking", "thinking": message.reasoning, "signature": ""})
    if message.content:
        blocks.append({"type": "text", "text": message.content})
    for call in message.tool_calls:
        blocks.append(
            {"type": "tool_use", "id": call.id, "name": call.name, "input": call.arguments}
        )
    return {"role": role, "content": blocks}


def _tool(tool: Row) -> Row:
    function = dict(tool["function"])
    schema = function.pop("parameters", None)
    return function | {"input_schema": _NO_PARAMETERS if schema is None else schema}
