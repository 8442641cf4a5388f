"""OpenAI's Responses: `input` and `output` list items, and reasoning and calls are items too."""

import re
from contextlib import suppress
from typing import Any

from tokenloom.chat.dialects.requests import refuse_extras, system_apart
from tokenloom.chat.messages import Conversation, Message
from tokenloom.chat.parts import (
    HIDDEN_REASONING,
    as_json,
    keyed,
    objects,
    unknown_part,
)
from tokenloom.chat.tools import in_usual_order
from tokenloom.core.errors import BadRecord
from tokenloom.core.rows import Row
from tokenloom.records import fields

KEYS = ("instructions",)
_ITEMS = "message", "reasoning", "function_call", "function_call_output"
_IN_A_CELL = re.compile(
    rf"""\s*\[\s*\{{.*?["'](role["']\s*:|({"|".join(_ITEMS)})["']\s*[,}}])""", re.DOTALL
)


def matches(row: Row) -> bool:
    """A plain question with messages as its answer is of another dialect."""
    asked, answered = row.get("input"), row.get("output") or ""
    if _lists_items(asked):
        with suppress(BadRecord):
            return bool(objects(asked, "'input'"))
        return isinstance(asked, list)
    if fields.has(row, "question", "query") or type(row.get("prompt")) is str:
        return False
    return _lists_items(answered) and (isinstance(answered, list) or "type" in answered)


def has_settings(row: Row) -> bool:
    """Its `text` is an object, and no document."""
    return isinstance(row.get("text"), dict) and matches(row)


def _lists_items(value: Any) -> bool:
    if isinstance(value, str):
        return bool(_IN_A_CELL.match(value))
    return isinstance(value, list) and any(
        isinstance(item, dict) and ("role" in item or item.get("type") in _ITEMS) for item in value
    )


def lists_in(row: Row) -> list[str]:
    """The keys of the row's lists of turns, once it has been brought to OpenAI's shape."""
    if not row.get("input"):
        advice = "A response alone lacks what it answers. Add the request's 'input' to it."
        raise BadRecord("missing-content", "the record has 'output', and no 'input'", advice)
    speakers = {"instructions": "system", "input": "user", "output": "assistant"}
    for key, role in speakers.items():
        if (value := row.get(key)) not in (None, "", []) and not _lists_items(value):
            row[key] = [{"role": role, "content": value}]
    if row.get("tools"):
        row["tools"] = [*filter(None, (_tool(t, row) for t in objects(row["tools"], "'tools'")))]
    return [key for key in speakers if row.get(key)]


def _tool(tool: Row, row: Row) -> Row | None:
    if (kind := tool.pop("type", None) or "function") != "function":
        row[f"tools[].{kind}"] = True  # The service's own tools have no schema.
        return None
    return tool if tool.get("function") else in_usual_order(tool)


def is_item(turn: Row) -> bool:
    return turn["type"] == "message" or (
        turn["type"] is not None and not fields.has(turn, "role", "from")
    )


def as_openai(item: Row) -> list[Row]:
    kind = item.pop("type")
    if kind == "message":
        if isinstance(item.get("content"), list):
            item["content"] = list(map(_part, item["content"]))
        return [item]
    if kind == "reasoning":
        return [{"role": "assistant", "content": "", "reasoning": _reasoning(item), **item}]
    if kind == "function_call":
        call = {key: item.pop(key, None) for key in ("name", "arguments")}
        call["id"] = item.pop("call_id", None)
        return [{"role": "assistant", "tool_calls": [call], **item}]
    if kind == "function_call_output":
        result = {"tool_call_id": item.pop("call_id", None), "content": item.pop("output", None)}
        return [{"role": "tool", **result, **item}]
    raise unknown_part(kind, f"With no role, it must be one of {', '.join(_ITEMS)}.")


def _part(entry: object) -> Row:
    """A refusal is what the model said."""
    part = keyed(entry, "a part of its content")
    return {"type": "text", "text": part.get("refusal")} if part.get("type") == "refusal" else part


def _reasoning(item: Row) -> str:
    whole, summary = (
        [_text(part) for part in objects(item.pop(key, None) or [], repr(key))]
        for key in ("content", "summary")
    )
    item.pop("encrypted_content", None)
    if not whole:
        item[HIDDEN_REASONING] = True
    return "".join(whole) or "\n\n".join(summary)


def _text(part: Row) -> str:
    return fields.expect(part.get("text"), str, "the text of its reasoning")


def written(record: Conversation) -> Row:
    """The last reply is the `output`."""
    refuse_extras(record, "OpenAI's Responses")
    instructions, messages = system_apart(record.messages)
    items = [_items(message, number) for number, message in enumerate(messages)]
    output = items.pop() if items[1:] and messages[-1].role == "assistant" else []
    row = {
        "instructions": instructions,
        "input": [item for own in items for item in own],
        "output": output,
        "tools": list(map(_written_tool, record.tools)),
    }
    return {key: value for key, value in row.items() if value}


def _items(message: Message, number: int) -> list[Row]:
    if message.role == "tool":
        answers = {"type": "function_call_output", "call_id": message.tool_call_id}
        return [answers | {"output": message.content}]
    if message.role != "assistant":
        return [{"type": "message", "role": message.role, "content": message.content}]
    items: list[Row] = []
    if message.reasoning:
        content = [{"type": "reasoning_text", "text": message.reasoning}]
        items.append({"type": "reasoning", "id": f"rs_{number}", "summary": [], "content": content})
    if message.content or not message.tool_calls:
        text = {"type": "output_text", "text": message.content, "annotations": []}
        said = {"type": "message", "id": f"msg_{number}", "status": "completed"}
        items.append({**said, "role": "assistant", "content": [text]})
    for call in message.tool_calls:
        made = {"type": "function_call", "call_id": call.id, "name": call.name}
        items.append(made | {"arguments": as_json(call.arguments)})
    return items


def _written_tool(tool: Row) -> Row:
    function = tool["function"]
    required = {key: function.get(key) for key in ("parameters", "strict")}
    return {"type": "function", **function, **required}
