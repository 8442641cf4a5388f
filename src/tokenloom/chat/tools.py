"""Tool definitions and calls, from any dialect's spelling to OpenAI's shape."""

import re
import string
from typing import Any

import msgspec
from xxhash import xxh3_64_intdigest

from tokenloom.chat.messages import Message, ToolCall
from tokenloom.chat.parts import keyed
from tokenloom.core.errors import BadRecord, quote
from tokenloom.core.rows import Row, folded
from tokenloom.records import fields

_ID_ALPHABET = string.ascii_letters + string.digits
_TOOL_KEYS = "type", "function", "name", "description", "parameters"
_SHORT_ID = re.compile(r"[A-Za-z0-9]{9}")
# Glaive writes {"name": "f", "arguments": '{"x": 1}'}, which is not JSON.
_QUOTED_ARGUMENTS = re.compile(r"""(\s*\{.*?"arguments":\s*)'(.*)'(\s*\}\s*)""", re.DOTALL)
_BETWEEN_OBJECTS = re.compile(r"(?<=\})\s*\n\s*(?=\{)")


def parse_tools(value: object, row: Row) -> tuple[dict[str, Any], ...]:
    """`row` gets what is left of them."""
    if isinstance(value, str) and value.lstrip().startswith("{"):
        value = f"[{_BETWEEN_OBJECTS.sub(',', value)}]"
    tools = fields.embedded(value, "the list of tools")
    if not tools:
        return ()
    listed = [tools] if isinstance(tools, dict) else fields.expect(tools, list, "the list of tools")
    return tuple([_parse_tool(tool, row) for tool in listed])


def in_usual_order(function: Row) -> Row:
    """A template prints a schema's keys as they come, and vendors' SDKs each have their order."""
    ordered = dict.fromkeys(("name", "description", "parameters")) | function
    return {key: value for key, value in ordered.items() if value is not None}


def _parse_tool(value: object, row: Row) -> dict[str, Any]:
    tool = folded(fields.expect(fields.embedded(value, "a tool"), dict, "a tool"), _TOOL_KEYS)
    if tool.get("input_schema") is not None and tool.get("function") is None:
        tool = _from_anthropic(dict(tool), row)
    if tool.get("function") is None:
        schema = {key: item for key, item in tool.items() if (key, item) != ("type", "function")}
        tool = {"type": "function", "function": schema}
    elif "type" not in tool:
        tool = {"type": "function", **tool}
    function = folded(fields.expect(tool["function"], dict, "a tool's function"), _TOOL_KEYS)
    tool = {**tool, "function": function}
    name = fields.expect(function.get("name"), str, "a tool's name")
    if function.get("description") is None:
        rest = {key: item for key, item in function.items() if key != "description"}
        tool = {**tool, "function": {"name": name, "description": "", **rest}}
    return tool


def _from_anthropic(tool: Row, row: Row) -> Row:
    """Its other keys, such as `cache_control`, are for the service and not for the model."""
    function = {key: tool.pop(key, None) for key in ("name", "description", "strict")}
    function["parameters"] = tool.pop("input_schema")
    tool.pop("type", None)
    fields.leave(tool, row, "tools[]")
    return in_usual_order(function)


def parse_calls(value: object, turn: Row) -> tuple[ToolCall, ...]:
    """One call or a list of them, as objects or as JSON, wrapped in `function` or bare.

    `turn` gets what is left of them.
    """
    if isinstance(value, str) and (quoted := _QUOTED_ARGUMENTS.fullmatch(value)):
        value = quoted[1] + quoted[2].replace("\\'", "'") + quoted[3]
    calls = fields.embedded(value, "a tool call")
    if calls is None:
        return ()
    return tuple(
        [_parse_call(call, turn) for call in (calls if isinstance(calls, list) else [calls])]
    )


def _parse_call(value: object, turn: Row) -> ToolCall:
    call = function = keyed(fields.embedded(value, "a tool call"), "a tool call")
    if inner := call.pop("function", None):
        function = keyed(inner, "a call's function")
    name = fields.expect(function.pop("name", None) or None, str, "a call's name")
    stated = fields.take(function, "arguments", "parameters", "args", "input")
    try:
        arguments = fields.embedded(stated, "the arguments")
    except BadRecord as reason:
        headline, cause = f"the arguments of {quote(name)} are not JSON", reason.message
        raise BadRecord("invalid-arguments", headline, cause.rpartition("\n")[2]) from None
    if not isinstance(arguments, dict | None):
        headline = f"the arguments of {quote(name)} must be an object, not {quote(arguments)}"
        raise BadRecord("invalid-arguments", headline)
    made = ToolCall(name, arguments or {}, fields.text(call, "id"))
    call.pop("type", None)
    call.pop("index", None)
    if call or function:
        fields.leave(call | function, turn, "tool_calls[]")
    return made


def short_id(seed: str) -> str:
    """Nine letters or digits, the one form of id that every model takes. Such an id is kept."""
    if _SHORT_ID.fullmatch(seed):
        return seed
    number = xxh3_64_intdigest(seed.encode())
    return "".join(_ID_ALPHABET[number // 62**place % 62] for place in range(9))


def with_short_ids(message: Message) -> Message:
    if not message.tool_calls and not message.tool_call_id:
        return message
    calls = (msgspec.structs.replace(call, id=short_id(call.id)) for call in message.tool_calls)
    answers = message.tool_call_id and short_id(message.tool_call_id)
    return msgspec.structs.replace(message, tool_calls=tuple(calls), tool_call_id=answers)
