"""The typed records. Whatever dialect it was written in, the same content gives the same record."""

from __future__ import annotations

import os
from operator import attrgetter
from typing import Any, Literal

import msgspec
from xxhash import xxh3_64_intdigest

Role = Literal["system", "developer", "user", "assistant", "tool"]

_CALLS = attrgetter("tool_calls")
_pack = msgspec.msgpack.Encoder().encode


class Record(msgspec.Struct, kw_only=True, gc=False):
    """The base of all records. Reading fills in where each came from."""

    file: str = ""
    line: int = 0

    def content(self) -> Any:
        """What keeps records on one side of a split."""
        return msgspec.structs.astuple(self)[:-2]

    def hash(self) -> int:
        """64 bits that depend on the content alone. Splits rest on it, so it must never change."""
        return _hash_of(self.content())

    def particulars(self) -> Any:
        """What `content` leaves out, and two records must share too to be duplicates."""
        return None

    def identity(self) -> int:
        """64 bits that duplicates share."""
        particulars = self.particulars()
        return self.hash() if particulars is None else _hash_of((self.hash(), particulars))


def _hash_of(value: Any) -> int:
    try:
        return xxh3_64_intdigest(_pack(value))
    except OverflowError:  # MessagePack has no integers past 64 bits.
        return xxh3_64_intdigest(msgspec.json.encode(value))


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
    if not (message.tool_calls or message.tool_call_id):
        return message
    calls = tuple(ToolCall(call.name, call.arguments) for call in message.tool_calls)
    return msgspec.structs.replace(message, tool_calls=calls, tool_call_id="")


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

    def content(self) -> Any:
        # Call ids are arbitrary, and two copies of a conversation often have different ones.
        if not any(map(_CALLS, self.messages)):
            return self.messages, self.tools
        return list(map(_without_ids, self.messages)), self.tools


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


class Pair(Record):
    """A text and its translation. A `question` goes before the text."""

    source: str
    target: str
    question: str = ""

    @property
    def asked(self) -> str:
        return f"{self.question} {self.source}" if self.question else self.source

    def content(self) -> Any:
        return self.source, self.target


class Molecule(Record):
    """`properties` are the other cells of its row."""

    smiles: str
    properties: dict[str, Any] = {}

    def content(self) -> Any:
        return self.smiles

    def hash(self) -> int:
        return xxh3_64_intdigest(self.smiles.encode())


class Clip(msgspec.Struct, frozen=True, gc=False):
    """Audio as a manifest names it. Times are in seconds.

    The rest is filled in from the file's header: which `frames` of the `total`, from `start`, at
    `rate`, and for a member of a tar, its `size` in bytes from `position`.
    """

    path: str
    offset: float | None = None
    duration: float | None = None
    stated_duration: float | None = None
    rate: int = 0
    start: int = 0
    frames: int = 0
    total: int = 0
    position: int = 0
    size: int = 0


class Spoken(Record):
    """A conversation whose turns are texts or clips."""

    turns: list[tuple[Role, str | Clip]]
    id: str | None = None
    untrained: tuple[int, ...] = ()
    """The numbers, from 0, of the replies with weight 0."""

    def particulars(self) -> Any:
        return [said.path for _, said in self.turns if isinstance(said, Clip)], self.untrained

    def content(self) -> Any:
        # A clip's folder is left out, so that moving the audio moves nothing between splits.
        return [
            (
                role,
                said
                if isinstance(said, str)
                else (os.path.basename(said.path), said.position, said.start, said.frames),
            )
            for role, said in self.turns
        ]
