"""What every chat dialect shares: roles, weights, whole replies, results paired with calls."""

from contextlib import suppress
from typing import Any

from msgspec.structs import replace

from tokenloom.chat.messages import Conversation, Message, Role, ToolCall
from tokenloom.chat.parts import as_parts, text_of
from tokenloom.chat.tools import parse_tools, short_id
from tokenloom.core.errors import BadRecord, quote
from tokenloom.core.rows import Row
from tokenloom.records import fields

TURN_KEYS = "messages", "interactions", "conversations"
TOOL_KEYS = "tools", "available_tools", "functions", "function_description"
ROLES: dict[str, Role] = {
    "system": "system",
    "developer": "developer",
    "user": "user",
    "human": "user",
    "assistant": "assistant",
    "gpt": "assistant",
    "model": "assistant",
    "function_call": "assistant",
    "function-call": "assistant",
    "tool_call": "assistant",
    "tool": "tool",
    "tool_response": "tool",
    "ipython": "tool",
    "function": "tool",
    "observation": "tool",
    "function-response": "tool",
    "function_response": "tool",
}


def parse_role(speaker: object) -> Role:
    role = ROLES.get(speaker.strip().lower()) if isinstance(speaker, str) else None
    if role is None:
        raise BadRecord(
            "unknown-role",
            "a message has no speaker" if speaker is None else f"unknown speaker {quote(speaker)}",
            "Use system, user, assistant or tool.",
        )
    return role


def role_of(turn: Row) -> Role | None:
    return ROLES.get(str(fields.first(turn, "role", "from")).strip().lower())


def parse_weight(message: Row) -> float:
    """0 if any of the keys that can says that the reply is not to be trained."""
    stated = fields.take(message, "weight", "loss_weight")
    weight = 1 if stated is None else stated
    if not fields.is_finite(weight) or weight < 0:
        raise BadRecord(
            "invalid-weight",
            f"a reply's weight is {quote(weight)}",
            "Use a number of 0 or more: 1 trains the reply, and 0 keeps it as context.",
        )
    for key in "loss", "train":
        if key in message and (trained := fields.verdict(message[key])) is not None:
            del message[key]
            weight *= trained
    return int(weight) if weight in (0, 1) else float(weight)


def pass_over_weight(message: Row) -> None:
    """Only replies are trained, so on another message, a key that says not to is honoured."""
    for key in "weight", "loss_weight", "loss", "train":
        if fields.verdict(message.get(key)) is False:
            del message[key]
    if message.get("weight") == 1:  # Some programs write the default on every message.
        del message["weight"]


def assemble(row: Row, messages: list[Message], *, two_field: bool = False) -> Conversation:
    """Make a conversation of `messages` and of what the row says about all of them."""
    if not messages:
        raise no_messages()
    messages = _join_replies(_pair_results(messages))
    if not row:
        return Conversation(messages, (), two_field)
    if isinstance(parts := as_parts(row.get("system")), list):
        row["system"] = text_of(parts, row, "'system'")
    system = fields.text(row, "system", "system_prompt")
    if system and (messages[0].role, messages[0].content) != ("system", system):
        messages.insert(0, Message("system", system))
    only_last = row.pop("only_last", None)
    if only_last not in (None, "") and fields.expect(fields.flag(only_last), bool, "'only_last'"):
        messages = train_only_last(messages)
    tools = parse_tools(next((row.pop(key) for key in TOOL_KEYS if row.get(key)), None), row)
    return Conversation(messages, tools, two_field, _template_args(row))


def no_messages() -> BadRecord:
    return BadRecord("no-messages", "the conversation has no messages")


def _template_args(row: Row) -> dict[str, Any] | None:
    if not fields.has(row, "chat_template_kwargs", "documents"):
        return None
    what = "'chat_template_kwargs'"
    stated = fields.embedded(row.pop("chat_template_kwargs", None), what)
    variables = dict(fields.expect(stated or {}, dict, what))
    with suppress(BadRecord):  # Text that is not a list stays unread.
        if isinstance(documents := fields.embedded(row.get("documents"), "'documents'"), list):
            del row["documents"]
            variables |= {"documents": documents} if documents else {}
    return variables or None


def train_only_last(messages: list[Message]) -> list[Message]:
    replies = [number for number, message in enumerate(messages) if message.role == "assistant"]
    earlier = set(replies[:-1])
    return [
        replace(message, weight=0) if number in earlier else message
        for number, message in enumerate(messages)
    ]


def _join_replies(messages: list[Message]) -> list[Message]:
    joined = messages[:1]
    for message in messages[1:]:
        last = joined[-1]
        if message.role != "assistant" or last.role != "assistant":
            joined.append(message)
        elif message.weight != last.weight:
            raise BadRecord(
                "mixed-weights",
                "neighbouring assistant messages have different weights",
                "They are one reply, which has one weight. Give them the same.",
            )
        else:
            joined[-1] = replace(
                last,
                content="\n".join(filter(None, [last.content, message.content])),
                reasoning="\n".join(filter(None, [last.reasoning, message.reasoning])),
                tool_calls=last.tool_calls + message.tool_calls,
            )
    return joined


def _pair_results(messages: list[Message]) -> list[Message]:
    """Give every call an id, and every result the id and name of its call."""
    paired: list[Message] = []
    waiting: list[ToolCall] = []
    made: set[str] = set()
    for number, message in enumerate(messages, 1):
        if message.tool_calls:
            calls = []
            for call in message.tool_calls:
                if not call.id:
                    call = replace(call, id=short_id(f"call {len(made)}"))
                    made.add(call.id)
                calls.append(call)
            message = replace(message, tool_calls=tuple(calls))
            # A result with no id answers the newest reply before any call left open earlier.
            same_reply = bool(paired) and paired[-1].role == "assistant"
            waiting = waiting + calls if same_reply else calls + waiting
        elif message.role == "tool":
            call = _answered(message, number, waiting, made)
            waiting.remove(call)
            message = replace(message, tool_call_id=call.id, name=call.name)
        paired.append(message)
    return paired


def _answered(result: Message, number: int, waiting: list[ToolCall], made: set[str]) -> ToolCall:
    if wanted := result.tool_call_id:
        candidates = [call for call in waiting if call.id == wanted]
        candidates += [call for call in waiting if call.id in made]
        cause = f'Message {number} answers call "{wanted}", which no assistant message left open.'
    else:
        candidates = [call for call in waiting if call.name == result.name] or waiting
        cause = f"Message {number} is a result, but no call is waiting for one."
    if not candidates:
        headline = "tool result with no call before it"
        raise BadRecord("orphan-tool-result", headline, cause, "Add the call.")
    return candidates[0]
