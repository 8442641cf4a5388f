"""A conversation and its messages."""

from __future__ import annotations

from collections.abc import Iterator
from operator import attrgetter
from typing import Any, Literal

import msgspec

from tokenloom.core.records import Record

Role = Literal["system", "developer", "user", "assistant", "tool"]
_CALLS = attrgetter("tool_calls")
_SETTING_ROLES = "system", "developer"


class ToolCall(msgspec.Struct, frozen=True, omit_defaults=True, gc=False):
    name: str
    arguments: dict[str, Any]
    id: str = ""


class Message(msgspec.Struct, frozen=True, omit_defaults=True, gc=False):
    """One turn. On a tool's result, `name` and `tool_call_id` are those of the call."""

    role: Role
    content: str = ""
    reasoning: str = ""
    tool_calls: tuple[ToolCall, ...] = ()
    tool_call_id: str = ""
    name: str = ""
    weight: float = 1
    """Scales the loss of a reply. 0 and 1 are integers, as records' hashes have them."""

    @property
    def trained(self) -> bool:
        return self.role == "assistant" and self.weight > 0


def without_ids(message: Message) -> Message:
    if not (message.tool_calls or message.tool_call_id):
        return message
    calls = tuple(ToolCall(call.name, call.arguments) for call in message.tool_calls)
    return msgspec.structs.replace(message, tool_calls=calls, tool_call_id="")


def _leaves(value: Any) -> Iterator[str]:
    """The values in some JSON, without their keys."""
    if isinstance(value, dict | list):
        for each in value.values() if isinstance(value, dict) else value:
            yield from _leaves(each)
    elif value is not None:
        yield str(value)


class Conversation(Record):
    """`tools` are in OpenAI's shape. A `two_field` record can be encoded without a template.

    `template_args` are variables for the chat template, such as `documents`, for this record alone.
    """

    messages: list[Message]
    tools: tuple[dict[str, Any], ...] = ()
    two_field: bool = False
    template_args: dict[str, Any] | None = None

    def particulars(self) -> Any:
        return sorted(self.template_args.items()) if self.template_args else None

    def questions(self) -> list[str]:
        return [message.content for message in self.messages if message.role == "user"]

    def passages(self) -> list[str]:
        texts = list(_leaves(self.template_args.get("documents"))) if self.template_args else []
        for message in self.messages:
            if message.role not in _SETTING_ROLES:
                texts += filter(None, (message.reasoning, message.content))
                for call in message.tool_calls:
                    texts += [call.name, *_leaves(call.arguments)]
        return texts

    def setting(self) -> str:
        return "\n".join(each.content for each in self.messages if each.role in _SETTING_ROLES)

    def content(self) -> Any:
        # Call ids are arbitrary, and two copies of a conversation often have different ones.
        if not any(map(_CALLS, self.messages)):
            return self.messages, self.tools
        return list(map(without_ids, self.messages)), self.tools
