"""The typed records. Whatever dialect it was written in, the same content gives the same record."""

from __future__ import annotations

from typing import Any, Literal

import msgspec
from xxhash import xxh3_64_intdigest

Role = Literal["system", "developer", "user", "assistant", "tool"]

_pack = msgspec.msgpack.Encoder().encode


class Record(msgspec.Struct, kw_only=True, gc=False):
    """The base of all records. Reading fills in where each came from."""

    file: str = ""
    line: int = 0

    def content(self) -> Any:
        """What two records must share to be duplicates."""
        return msgspec.structs.astuple(self)[:-2]

    def hash(self) -> int:
        """64 bits that depend on the content alone. Splits rest on it, so it must never change."""
        content = self.content()
        try:
            return xxh3_64_intdigest(_pack(content))
        except OverflowError:  # MessagePack has no integers past 64 bits.
            return xxh3_64_intdigest(msgspec.json.encode(content))


class Document(Record):
    text: str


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
    weight: int = 1

    @property
    def trained(self) -> bool:
        return self.role == "assistant" and self.weight == 1


def _without_ids(message: Message) -> Message:
    calls = tuple(ToolCall(call.name, call.arguments) for call in message.tool_calls)
    return msgspec.structs.replace(message, tool_calls=calls, tool_call_id="")


class Conversation(Record):
    """`tools` are in OpenAI's shape. A `two_field` record can be encoded without a template."""

    messages: list[Message]
    tools: tuple[dict[str, Any], ...] = ()
    two_field: bool = False

    def content(self) -> Any:
        # Call ids are arbitrary, and two copies of a conversation often have different ones.
        messages = [_without_ids(m) if m.tool_calls or m.tool_call_id else m for m in self.messages]
        return messages, self.tools


class Sentence(Record):
    """Words, and the name of each one's tag."""

    words: list[str]
    tags: list[str]
    id: str | None = None

    def content(self) -> Any:
        return self.words, self.tags


class Cloze(Record):
    """`stretches` are the texts around the gaps, of which the first is to be filled."""

    stretches: list[str]
    options: list[str]
    answer: int
    id: str | None = None

    def content(self) -> Any:
        return self.stretches, self.options, self.answer
