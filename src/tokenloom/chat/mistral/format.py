"""Mistral's chat format, as special tokens with texts between them.

    <s> [INST] "Hi" [/INST] "Hello" </s> [AVAILABLE_TOOLS] "[…]" [/AVAILABLE_TOOLS] [INST] …

Each text is encoded by itself, so one that is in several examples is encoded once.
"""

from __future__ import annotations

import json
from collections.abc import Sequence
from itertools import pairwise
from typing import Any, TypeAlias

from tokenloom.chat.messages import Message, ToolCall
from tokenloom.tokenizers.mistral import MistralTokenizer

Parts: TypeAlias = list[int | str]
"""Ids, and texts that are yet to be encoded."""
Span: TypeAlias = tuple[int, int, float]
"""A reply's start and stop among the parts, and its weight."""
ExampleParts: TypeAlias = list[tuple[Parts, list[Span]]]
"""A conversation's examples."""

# The first version with each trait.
_INST_TOKENS = 2
_PAST_CALLS = 3
_SYSTEM_TOKENS = _TEXT_WITH_CALLS = _PLAIN_RESULTS = 7
_CALL_TOKENS = _SORTED_RESULTS = 11
_TOOLS_FIRST = NO_CALL_IDS = 13

_as_json = json.JSONEncoder(ensure_ascii=False).encode


class Unusual(Exception):
    """mistral-common would rearrange this conversation, or refuse it."""


class MistralFormat:
    def __init__(self, tokenizer: MistralTokenizer, *, joined: bool) -> None:
        self._version, self._special, self._joined = tokenizer.version, tokenizer.special, joined
        self._bos, self._eos = self._special["<s>"], self._special["</s>"]

    def lay_out(self, messages: list[Message], tools: Sequence[dict[str, Any]]) -> ExampleParts:
        """Raises `Unusual`."""
        history: Parts = [self._bos]
        system = ""
        if messages[0].role in ("system", "developer"):
            system, messages = _said(messages[0]), messages[1:]
        self._require_usual_order(messages)
        if system and self._version >= _SYSTEM_TOKENS:
            history, system = history + self._between("SYSTEM_PROMPT", system), ""
        offered = self._between("AVAILABLE_TOOLS", _listed(tools)) if tools else []

        # The system prompt and the tools go with the last question, or in some versions the first.
        # So `current` is the conversation if it ends in this turn, and `history` if it goes on.
        examples: ExampleParts = []
        current = history
        current_spans: list[Span] = []
        history_spans: list[Span] = []
        for number, message in enumerate(messages):
            if message.role == "user":
                asked = self._question(_said(message))
                prefaced = self._question(f"{system}\n\n{message.content}") if system else asked
                current, current_spans = history + offered + prefaced, history_spans
                if not _INST_TOKENS <= self._version < _TOOLS_FIRST:
                    asked, system, offered = offered + prefaced, "", []
                history = history + asked
                continue
            if message.role == "tool":
                said = self._result(message)
            else:
                said = self._reply(message, past=True)
                made = self._reply(message, past=False) if message.tool_calls else said
                if not self._joined:
                    extend(examples, current + made, _span(current, made, message))
                elif number == len(messages) - 1:
                    return [(current + made, current_spans + _span(current, made, message))]
                else:
                    current_spans = current_spans + _span(current, said, message)
                    history_spans = history_spans + _span(history, said, message)
            history, current = history + said, current + said
        if messages[-1].role != "assistant":
            extend(examples, current, [])
        return [(current, current_spans)] if self._joined else examples

    def _require_usual_order(self, messages: list[Message]) -> None:
        """mistral-common joins neighbours of one role, and may sort results as their calls are."""
        if not messages or messages[0].role != "user":
            raise Unusual
        awaited: list[str] = []
        for before, message in pairwise(messages):
            if message.role == "tool":
                is_next = awaited and awaited.pop(0) == message.tool_call_id
                if not is_next and self._version >= _SORTED_RESULTS:
                    raise Unusual
            elif message.role == before.role or message.role not in ("user", "assistant"):
                raise Unusual
            elif message.tool_calls:
                awaited += [call.id for call in message.tool_calls]
                if len(set(awaited)) < len(awaited):
                    raise Unusual

    def _token(self, name: str) -> int:
        if (number := self._special.get(name)) is None:
            raise Unusual
        return number

    def _between(self, name: str, *parts: int | str) -> Parts:
        return [self._token(f"[{name}]"), *parts, self._token(f"[/{name}]")]

    def _question(self, text: str) -> Parts:
        if self._version < _INST_TOKENS:
            return [f"[INST] {text} [/INST]"]
        return self._between("INST", text)

    def _reply(self, message: Message, *, past: bool) -> Parts:
        text, calls = message.content, message.tool_calls
        if not (calls or message.reasoning):
            said = _said(message)
            return [said if self._version < _INST_TOKENS else said.rstrip(" "), self._eos]
        if self._version < (_TEXT_WITH_CALLS if text else _PAST_CALLS):
            raise Unusual
        parts: Parts = [text.rstrip(" ")]
        if message.reasoning:
            parts = [*self._between("THINK", message.reasoning), text]
        if calls:
            # A model cannot predict an id, so the call that it is making has none.
            parts += self._calls(calls, with_ids=past and self._version < NO_CALL_IDS)
        return [*parts, self._eos]

    def _calls(self, calls: Sequence[ToolCall], *, with_ids: bool) -> Parts:
        opening = self._token("[TOOL_CALLS]")
        if self._version < _CALL_TOKENS:
            listed = [
                {"name": call.name, "arguments": call.arguments}
                | ({"id": call.id} if with_ids else {})
                for call in calls
            ]
            return [opening, _as_json(listed)]
        parts: Parts = []
        for call in calls:
            parts += [opening, call.name]
            parts += [self._token("[CALL_ID]"), call.id] if with_ids else []
            parts += [self._token("[ARGS]"), _as_json(call.arguments)]
        return parts

    def _result(self, message: Message) -> Parts:
        text, call = message.content, message.tool_call_id
        if self._version < _PAST_CALLS or not call:
            raise Unusual
        if self._version >= NO_CALL_IDS:
            return self._between("TOOL_RESULTS", text)
        if self._version >= _PLAIN_RESULTS:
            return self._between("TOOL_RESULTS", call, self._token("[TOOL_CONTENT]"), text)
        try:
            written = _as_json({"content": _parsed(text or "{}"), "call_id": call})
            written.encode()  # An escape may have stood for half of a character.
        except (ValueError, RecursionError):
            raise Unusual from None
        return self._between("TOOL_RESULTS", written)


def extend(examples: ExampleParts, parts: Parts, spans: list[Span]) -> None:
    """Add an example, which takes over the last one's replies if it continues that one."""
    if examples and parts[: len(examples[-1][0])] == examples[-1][0]:
        spans = examples.pop()[1] + spans
    examples.append((parts, spans))


def _span(before: Parts, reply: Parts, message: Message) -> list[Span]:
    return [(len(before), len(before) + len(reply), message.weight)] if message.weight else []


def _said(message: Message) -> str:
    if not message.content:
        raise Unusual
    return message.content


def _parsed(text: str) -> Any:
    try:
        return json.loads(text)
    except json.JSONDecodeError:
        return text


def _listed(tools: Sequence[dict[str, Any]]) -> str:
    listed = []
    for tool in tools:
        match {"strict": False} | tool["function"]:
            case {
                "name": str(),
                "description": str(),
                "parameters": dict(),
                "strict": bool(),
            } as own:
                function = {key: own[key] for key in ("name", "description", "parameters")}
                listed.append({"type": "function", "function": function})
            case _:
                raise Unusual
    return _as_json(listed)
