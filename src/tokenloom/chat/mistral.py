"""Encoding with Mistral's own tokenizers: the same rule as for a template, applied to ids."""

from __future__ import annotations

import dataclasses
from collections.abc import Sequence
from typing import Any

import numpy as np
from msgspec.structs import replace

from tokenloom.chat.encoder import ChatEncoder, has_weights, weighted
from tokenloom.chat.messages import Conversation, Message
from tokenloom.chat.options import ChatOptions
from tokenloom.chat.tools import with_short_ids
from tokenloom.chat.writing import openai_message
from tokenloom.core.arrays import Ragged
from tokenloom.core.errors import BadRecord, UsageError
from tokenloom.core.examples import Examples
from tokenloom.core.log import Log
from tokenloom.tokenizers.mistral import MistralTokenizer

_FUNCTION_KEYS = "name", "description", "parameters", "strict"
# From this version on a call's id is required, and is never among the tokens.
_FIRST_WITHOUT_IDS = 13

Ids = list[int]
Span = tuple[int, int, float]
"""A reply's start, stop and weight."""


class MistralChatEncoder(ChatEncoder):
    tokenizer: MistralTokenizer

    def __init__(self, tokenizer: MistralTokenizer, options: ChatOptions) -> None:
        super().__init__(tokenizer, options)
        for name in ("chat_template", "template_args", "stop_token"):
            if options.get(name):
                raise UsageError(f"{tokenizer.name} has its format built in, and takes no {name}.")
        if options["special_tokens"] == "parse":
            raise UsageError(f"{tokenizer.name} never makes a special token out of text.")

    def encode(self, records: Sequence[Conversation], log: Log) -> Examples:
        ids, masks, owners = [], [], []
        for number, record in enumerate(records):
            try:
                messages = self._adapt(self.trim(record, log), record.line, log)
                tools = [_acceptable(tool, record.line, log) for tool in record.tools]
                joined = self.options["history"] == "joined"
                examples = (self._joined if joined else self._split)(messages, tools)
            except BadRecord as reason:
                log.reject(record.line, reason)
                continue
            self.report_dropped(record.template_args or (), record, log)
            if tools and self.tokenizer.version == 1:
                log.add(
                    "warning", "dropped-tools", record.line, self._leaves_out("the list of tools")
                )
            for tokens, spans in examples:
                if spans or (self.options["prompts"] and tokens is examples[-1][0]):
                    mask = np.zeros(len(tokens))
                    for start, stop, weight in spans:
                        mask[start:stop] = weight
                    ids.append(tokens)
                    masks.append(mask)
                    owners.append(number)
        weights = Ragged.from_arrays(masks).values
        made = Examples(Ragged.from_lists(ids), weights, np.array(owners, np.int64))
        made = (
            weighted(made) if has_weights(records) else dataclasses.replace(made, mask=weights > 0)
        )
        return self.finish(made, records, log)

    def _adapt(self, messages: list[Message], line: int, log: Log) -> list[Message]:
        if not self.tokenizer.holds_reasoning and any(m.reasoning for m in messages):
            log.add("warning", "dropped-reasoning", line, self._leaves_out("a reply's reasoning"))
            messages = [replace(message, reasoning="") for message in messages]
        for message in messages:
            if found := self.tokenizer.special_pattern.search(message.content):
                headline = f"a message spells out the special token {found[0]}"
                log.add(
                    "warning", "special-token-in-message", line, headline, "It is encoded as text."
                )
                break
        return [with_short_ids(message) for message in messages]

    def _leaves_out(self, what: str) -> str:
        return f"{self.tokenizer.name} leaves out {what}\nThe model will not see it."

    def _split(self, messages: list[Message], tools: list[Any]) -> list[tuple[Ids, list[Span]]]:
        ends = [
            n + 1 for n, m in enumerate(messages) if m.role == "assistant" or n == len(messages) - 1
        ]
        examples: list[tuple[Ids, list[Span]]] = []
        for end in ends:
            tokens, spans = self._encode(messages[:end], tools), []
            if messages[end - 1].trained:
                spans = [
                    (
                        self._start(messages[:end], tools, tokens),
                        len(tokens),
                        messages[end - 1].weight,
                    )
                ]
            if examples and tokens[: len(examples[-1][0])] == examples[-1][0]:
                spans = examples.pop()[1] + spans
            examples.append((tokens, spans))
        return examples

    def _joined(self, messages: list[Message], tools: list[Any]) -> list[tuple[Ids, list[Span]]]:
        """A reply's ids are the same in any context, so it can be found by its EOS."""
        tokens = self._encode(messages, tools)
        stops = [
            place + 1 for place, token in enumerate(tokens) if token == self.tokenizer.require_eos()
        ]
        replies = [number for number, each in enumerate(messages) if each.role == "assistant"]
        if len(stops) != len(replies):
            raise BadRecord(
                "dropped-call",
                f"{self.tokenizer.name} leaves earlier tool calls out of the full text",
                "Leave out --history joined.",
            )
        asked = [Message("user", "?")]
        prompt = len(self._encode(asked, []))
        spans = []
        for number, stop in zip(replies, stops, strict=True):
            if messages[number].trained:
                alone = self._encode(
                    [*asked, messages[number]], [], past=number < len(messages) - 1
                )
                spans.append((stop - (len(alone) - prompt), stop, messages[number].weight))
        return [(tokens, spans)]

    def _start(self, messages: list[Message], tools: list[Any], tokens: Ids) -> int:
        if not any(message.role == "user" for message in messages):
            # mistral-common opens such a conversation with an empty user turn.
            messages = [*messages[:-1], Message("user"), messages[-1]]
        prompt = self._encode(messages[:-1], tools)
        if tokens[: len(prompt)] != prompt:
            raise BadRecord("reply-not-found", f"cannot tell where message {len(messages)} starts")
        return len(prompt)

    def _encode(self, messages: list[Message], tools: list[Any], *, past: bool = False) -> Ids:
        turns = [openai_message(message, weights=False) for message in messages]
        for turn in turns:
            turn["role"] = "system" if turn["role"] == "developer" else turn["role"]
            if turn["role"] != "tool":
                turn.pop("name", None)
        if not past and self.tokenizer.version < _FIRST_WITHOUT_IDS:
            # A model cannot predict an id, so the call that it is making has none.
            for call in turns[-1].get("tool_calls", ()):
                call["id"] = "null"
        try:
            return self.tokenizer.encode_chat(turns, tools)
        except Exception as error:  # It raises several families of error, and assertions.
            mixed = any(each.content and each.tool_calls for each in messages)
            cause = (
                "text and a tool call in one message"
                if mixed and self.tokenizer.version in (2, 3)
                else "this conversation"
            )
            said = " ".join(str(error).split())[:200] or type(error).__name__
            raise BadRecord(
                "unsupported-message",
                f"{self.tokenizer.name} cannot hold {cause}",
                f"It says: {said}",
            ) from error


def _acceptable(tool: dict[str, Any], line: int, log: Log) -> dict[str, Any]:
    function = {key: value for key, value in tool["function"].items() if key in _FUNCTION_KEYS}
    stray = [key for key in tool["function"] if key not in function]
    if stray := stray + [key for key in tool if key not in ("type", "function")]:
        headline = (
            f"the tool {function['name']} has keys that mistral-common refuses: {', '.join(stray)}"
        )
        log.add("warning", "dropped-tool-keys", line, headline, "They are left out.")
    return {
        "type": "function",
        "function": {**function, "parameters": function.get("parameters") or {}},
    }
