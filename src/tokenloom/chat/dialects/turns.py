"""Lists of turns: OpenAI, mistral-finetune, LLaMA-Factory, ShareGPT, Glaive and NeMo SFT.

They differ in the names of their keys, which never clash, so one parser reads them all. A turn in a
vendor's own shape is first rewritten by that vendor's module, in whichever list it stands.
"""

import msgspec

from tokenloom.chat.assembling import (
    ROLES,
    TURN_KEYS,
    assemble,
    parse_role,
    parse_weight,
    pass_over_weight,
)
from tokenloom.chat.dialects import anthropic, gemini, hermes, responses
from tokenloom.chat.messages import Conversation, Message, ToolCall
from tokenloom.chat.parts import (
    HIDDEN_REASONING,
    MEDIA_PART,
    TEXT_PARTS,
    keyed,
    objects,
    thought_apart,
    unknown_part,
)
from tokenloom.chat.tools import parse_calls
from tokenloom.core.errors import BadRecord, quote
from tokenloom.core.rows import Row
from tokenloom.records import fields

_BODIES = "content", "value", "text"
_ALWAYS_MEDIA = "image", "audio", "video_url", "input_"
_REASONING_PARTS = {"reasoning", "thinking"}


def parse(row: Row) -> Conversation:
    key = next((key for key in TURN_KEYS if row.get(key) is not None), TURN_KEYS[0])
    return parse_lists(row, [key])


def parse_lists(row: Row, keys: list[str]) -> Conversation:
    """The conversation whose turns are under each of `keys` in turn."""
    messages = []
    for key in keys:
        messages += parse_turns(row, key, "the list of messages")
    return assemble(row, hermes.with_calls(messages, row))


def is_nemo(row: Row) -> bool:
    return fields.has(row, "conversations") and fields.has(row, "mask")


def parse_nemo(row: Row) -> Conversation:
    if any(
        ROLES.get(name.strip().lower()) == "assistant"
        for name in fields.text(row, "mask").split(",")
    ):
        raise BadRecord(
            "masked-assistant",
            "'mask' names the assistant",
            'It names the speaker who gets no loss, which leaves nothing to train. Use "User".',
        )
    return parse(row)


def parse_turns(row: Row, key: str, what: str) -> list[Message]:
    """The messages under `key`, which is taken out of the row."""
    messages = []
    for number, turn in enumerate(objects(row.pop(key, None), what), 1):
        try:
            for own in _as_openai(turn):
                messages.append(_parse_turn(own))
                if own:
                    fields.leave(own, row, f"{key}[]")
        except BadRecord as reason:
            raise BadRecord(reason.code, f"message {number}: {reason.message}") from None
    return messages


def _as_openai(turn: Row) -> list[Row]:
    if type(turn.get("content")) is list and anthropic.has_blocks(turn):
        return anthropic.as_openai(turn)
    if "parts" in turn and gemini.is_content(turn):
        return gemini.as_openai(turn)
    if "type" in turn and responses.is_item(turn):
        return responses.as_openai(turn)
    return [turn]


def _parse_turn(turn: Row) -> Message:
    keys = tuple(turn)
    speaker = fields.take(turn, "role", "from")
    role = parse_role(speaker)
    body = fields.take(turn, *_BODIES)
    content, reasoning = "", ""
    calls: tuple[ToolCall, ...] = ()
    if speaker.strip().lower().endswith("call"):
        if isinstance(body, str):
            reasoning, body = thought_apart(body)
        if not (calls := parse_calls(body, turn)):
            raise _no_content(keys)
    elif type(body) is str and not turn:
        return Message(role, body)
    elif role == "tool" and not _is_text(body):
        content = msgspec.json.format(msgspec.json.encode(body), indent=0).decode()
    elif role == "assistant" and fields.is_number(body):
        content = str(body)
    else:
        content, reasoning, calls = _parse_body(body, turn)
    if (listed := fields.take(turn, "tool_calls", "function_call")) is not None:
        calls += parse_calls(listed, turn)
    name = fields.text(turn, "name")

    if role == "assistant":
        stated = fields.text(turn, "reasoning_content", "reasoning", "thinking")
        if body is None and not (calls or stated or set(keys) & set(_BODIES)):
            raise _no_content(keys)
        if stated and reasoning not in ("", stated):
            turn["content[].reasoning"] = reasoning
        return Message(role, content, stated or reasoning, calls, "", name, parse_weight(turn))
    if calls or reasoning:
        found = "tool calls" if calls else "reasoning"
        raise BadRecord("invalid-field", f"only the assistant can have {found}, not the {role}")
    if body is None and role != "tool":
        raise _no_content(keys)
    answers = fields.text(turn, "tool_call_id") if role == "tool" else ""
    if turn:
        pass_over_weight(turn)
    return Message(role, content, tool_call_id=answers, name=name)


def _no_content(keys: tuple[str, ...]) -> BadRecord:
    return BadRecord("missing-content", "it has no content", f"Its keys are {quote(list(keys))}.")


def _is_text(result: object) -> bool:
    """A tool's result may also be the JSON value that the tool returned."""
    if isinstance(result, list) and result:
        kinds = {str(part.get("type")) if isinstance(part, dict) else "" for part in result}
        # Entries of the type "file" may be a folder's listing, unless they stand beside text.
        has_text = not kinds.isdisjoint(TEXT_PARTS)
        return all(
            kind.startswith(_ALWAYS_MEDIA) or (has_text and MEDIA_PART.fullmatch(kind))
            for kind in kinds - TEXT_PARTS
        )
    return isinstance(result, str | None)


def _parse_body(body: object, turn: Row) -> tuple[str, str, tuple[ToolCall, ...]]:
    """The text, reasoning and calls of a message's content. `turn` gets what is left of it."""
    if not isinstance(body, list):
        return ("" if body is None else fields.expect(body, str, "its content")), "", ()
    text, reasoning = "", ""
    calls: tuple[ToolCall, ...] = ()
    for entry in body:
        part = keyed(entry, "a part of its content")
        kind = fields.text(part, "type").lower()
        value = fields.take(part, "text", "value", kind)
        if kind in TEXT_PARTS:
            text += fields.expect(value, str, "a text part")
        elif kind in _REASONING_PARTS:
            reasoning += _parse_body(value, turn)[0]
            if part.pop("signature", None) and not value:
                turn[HIDDEN_REASONING] = True
        elif kind == "tool_call":
            calls += parse_calls(part if value is None else value, turn)
            part = {} if value is None else part
        else:
            raise unknown_part(kind or None, "Parts can be text, reasoning or tool_call.")
        fields.leave(part, turn, "content[]")
    return text, reasoning, calls
