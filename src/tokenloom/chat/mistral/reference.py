"""Any conversation through mistral-common: the same rule as for a template, applied to ids."""

from __future__ import annotations

from typing import Any

from tokenloom.chat.messages import Message
from tokenloom.chat.mistral.format import NO_CALL_IDS, ExampleParts, Parts, extend
from tokenloom.chat.writing import mistral_message
from tokenloom.core.errors import BadRecord
from tokenloom.tokenizers.mistral import MistralTokenizer


class MistralReference:
    """Its layouts have ids alone."""

    def __init__(self, tokenizer: MistralTokenizer, *, joined: bool) -> None:
        self._tokenizer = tokenizer
        self.lay_out = self._joined if joined else self._split

    def _split(self, messages: list[Message], tools: list[Any]) -> ExampleParts:
        ends = [
            n + 1 for n, m in enumerate(messages) if m.role == "assistant" or n == len(messages) - 1
        ]
        examples: ExampleParts = []
        for end in ends:
            tokens, spans = self._encode(messages[:end], tools), []
            if messages[end - 1].trained:
                start = self._start(messages[:end], tools, tokens)
                spans = [(start, len(tokens), messages[end - 1].weight)]
            extend(examples, tokens, spans)
        return examples

    def _joined(self, messages: list[Message], tools: list[Any]) -> ExampleParts:
        """A reply's ids are the same in any context, so it can be found by its EOS."""
        tokens = self._encode(messages, tools)
        stops = [
            place + 1
            for place, token in enumerate(tokens)
            if token == self._tokenizer.require_eos()
        ]
        replies = [number for number, each in enumerate(messages) if each.role == "assistant"]
        if len(stops) != len(replies):
            raise BadRecord(
                "dropped-call",
                f"{self._tokenizer.name} leaves earlier tool calls out of the full text",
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

    def _start(self, messages: list[Message], tools: list[Any], tokens: Parts) -> int:
        if not any(message.role == "user" for message in messages):
            # mistral-common opens such a conversation with an empty user turn.
            messages = [*messages[:-1], Message("user"), messages[-1]]
        prompt = self._encode(messages[:-1], tools)
        if tokens[: len(prompt)] != prompt:
            raise BadRecord("reply-not-found", f"cannot tell where message {len(messages)} starts")
        return len(prompt)

    def _encode(self, messages: list[Message], tools: list[Any], *, past: bool = False) -> Parts:
        turns = [mistral_message(message, weights=False) for message in messages]
        if not past and self._tokenizer.version < NO_CALL_IDS:
            # A model cannot predict an id, so the call that it is making has none.
            for call in turns[-1].get("tool_calls", ()):
                call["id"] = "null"
        try:
            return [*self._tokenizer.encode_chat(turns, tools)]
        except Exception as error:  # It raises several families of error, and assertions.
            mixed = any(each.content and each.tool_calls for each in messages)
            cause = (
                "text and a tool call in one message"
                if mixed and self._tokenizer.version in (2, 3)
                else "this conversation"
            )
            said = " ".join(str(error).split())[:200] or type(error).__name__
            raise BadRecord(
                "unsupported-message",
                f"{self._tokenizer.name} cannot hold {cause}",
                f"It says: {said}",
            ) from error
