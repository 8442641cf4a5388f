"""Gemini: `contents` of a `role` and `parts`. REST spells keys in camel case, and the SDK not."""

import re
from typing import Any

from tokenloom.chat.parts import HIDDEN_REASONING, as_json, objects, unknown_part
from tokenloom.chat.tools import in_usual_order
from tokenloom.core.errors import BadRecord
from tokenloom.core.rows import Row
from tokenloom.records import fields

KEYS = "contents", "systemInstruction", "system_instruction", "candidates"
_INSTRUCTION = "systemInstruction", "system_instruction"
_HAS_PARTS = re.compile(r"""\s*\[\s*\{.*["']parts["']""", re.DOTALL)
# A result must be an object. The API documents the first wrapper, and the SDK writes the second.
_WRAPPERS = ["output"], ["result"]
_SCHEMA_KEYS = {"ref": "$ref", "defs": "$defs"}


def matches(row: Row) -> bool:
    if isinstance(contents := row.get("contents"), str):
        return bool(_HAS_PARTS.match(contents))
    return isinstance(contents, list) and any(
        isinstance(c, dict) and "parts" in c for c in contents
    )


def lists_in(row: Row) -> list[str]:
    """The keys of the row's lists of turns, once it has been brought to OpenAI's shape."""
    if isinstance(row.get("config"), dict):  # The SDK's request keeps these apart.
        config = dict(row.pop("config"))
        lifted = [key for key in (*_INSTRUCTION, "tools") if not row.get(key)]
        row.update({key: config.pop(key, None) for key in lifted})
        fields.leave(config, row, "config")
    keys = ["contents"]
    if key := next((key for key in _INSTRUCTION if row.get(key)), None):
        row[key] = [_instruction(row[key])]
        keys.insert(0, key)
    if row.get("tools"):
        row["tools"] = [
            f for tool in objects(row["tools"], "'tools'") for f in _declared(tool, row)
        ]
    if candidates := objects(row.pop("candidates", None) or [], "'candidates'"):
        first, *others = candidates
        reply = fields.expect(first.pop("content", None), dict, "the candidate's content")
        row.update(
            {
                "candidates": [{"parts": [], **reply, "role": "model"}],
                "candidates[1:].content": others,
            }
        )
        fields.leave(first, row, "candidates[]")
        keys.append("candidates")
    return keys


def _instruction(value: Any) -> Row:
    if isinstance(value, str) and re.match(r"""\s*\{\s*["'](parts|role)["']""", value):
        value = fields.embedded(value, "the system instruction")
    if isinstance(value, dict) and "parts" in value:
        return value | {"role": "system"}
    return {"role": "system", "parts": value}


def _camel(value: object, what: str) -> Row:
    """A copy of one of the API's own objects, without its nulls."""
    return {
        re.sub(r"_([a-z])", lambda letter: letter[1].upper(), key): item
        for key, item in fields.expect(value, dict, what).items()
        if item is not None
    }


def _declared(tool: Row, row: Row) -> list[Row]:
    tool, functions = _camel(tool, "a tool"), []
    for entry in objects(tool.pop("functionDeclarations", []), "'functionDeclarations'"):
        declared = _camel(entry, "a function")
        function = {key: declared.pop(key, None) for key in ("name", "description")}
        function["parameters"] = declared.pop("parametersJsonSchema", None)
        if "parameters" in declared:
            function["parameters"] = _json_schema(declared.pop("parameters"))
        functions.append(in_usual_order(function))
        fields.leave(declared, row, "functionDeclarations[]")
    # The service's own tools have no schema.
    fields.leave(dict.fromkeys(tool, True), row, "tools[]")
    return functions


def _json_schema(value: object) -> Any:
    """From Gemini's own kind of schema, whose types are in capitals."""
    if not isinstance(value, dict):
        return list(map(_json_schema, value)) if isinstance(value, list) else value
    schema = {_SCHEMA_KEYS.get(key, key): item for key, item in _camel(value, "a schema").items()}
    for key, item in schema.items():
        if key == "type" and isinstance(item, str):
            schema[key] = item.lower()
        elif key in ("items", "anyOf", "additionalProperties"):
            schema[key] = _json_schema(item)
        elif key in ("properties", "$defs") and isinstance(item, dict):
            schema[key] = {name: _json_schema(each) for name, each in item.items()}
    return schema


def is_content(turn: Row) -> bool:
    return turn["parts"] is not None and not fields.has(turn, "content", "value", "text")


def as_openai(turn: Row) -> list[Row]:
    """A content's results, each a turn, and then the rest of it."""
    parts, role = turn.pop("parts"), turn.pop("role", None) or "user"
    results, calls, said = [], [], []
    for entry in parts if isinstance(parts, list) else [parts]:
        part = {"text": entry} if isinstance(entry, str) else _camel(entry, "a part")
        is_thought = part.pop("thought", None)
        if part.pop("thoughtSignature", None) or (is_thought and "text" not in part):
            turn[HIDDEN_REASONING] = True
        if "functionCall" in part:
            calls.append(part.pop("functionCall"))
        elif "functionResponse" in part:
            results.append(_result(part.pop("functionResponse"), turn))
        elif "text" in part:
            said.append({"type": "reasoning" if is_thought else "text", "text": part.pop("text")})
        elif part:
            raise unknown_part(next(iter(part)), "Parts can be text, a call or its response.")
        fields.leave(part, turn, "parts[]")
    if results and not (said or calls):
        return [*results[:-1], turn | results[-1]]
    return [*results, turn | {"role": role, "content": said, "tool_calls": calls or None}]


def _result(value: object, turn: Row) -> Row:
    result = _camel(value, "a function's response")
    if result.get("parts"):
        raise unknown_part("inlineData")
    if "response" not in result:
        raise BadRecord("missing-content", "a function's response has no 'response'")
    content = result.pop("response")
    if isinstance(content, dict) and list(content) in _WRAPPERS:
        (content,) = content.values()
    answers = {"tool_call_id": result.pop("id", None), "name": result.pop("name", None)}
    fields.leave(result, turn, "functionResponse")
    text = content if isinstance(content, str) else as_json(content)
    return {"role": "tool", "content": text, **answers}
