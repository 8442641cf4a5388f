"""Encoding conversations with Mistral's own tokenizers."""

from __future__ import annotations

from collections.abc import Sequence
from contextlib import suppress
from functools import cached_property
from itertools import chain
from typing import Any

import numpy as np
from msgspec.structs import replace

from tokenloom.chat.encoder import ChatEncoder, has_weights, weighted
from tokenloom.chat.messages import Conversation, Message, ToolCall
from tokenloom.chat.mistral.format import ExampleParts, MistralFormat, Unusual
from tokenloom.chat.mistral.reference import MistralReference
from tokenloom.chat.options import ChatOptions
from tokenloom.chat.tools import with_short_ids
from tokenloom.core.arrays import Array, Ragged, offsets_of
from tokenloom.core.errors import BadRecord, UsageError
from tokenloom.core.examples import Examples
from tokenloom.core.log import Log
from tokenloom.tokenizers.boundaries import mask_within
from tokenloom.tokenizers.mistral import MistralTokenizer
from tokenloom.tokenizers.patterns import finder_of

_FUNCTION_KEYS = "name", "description", "parameters", "strict"
_TOOLS = [{"type": "function", "function": {"name": "f", "description": "é", "parameters": {}}}]
_SYSTEM, _QUESTION, _ANSWER = (
    Message("system", "S"),
    Message("user", " Q "),
    Message("assistant", " A "),
)
_CALL = Message("assistant", tool_calls=(ToolCall("f", {"x": "é"}, "abcdefghi"),))
_RESULT = Message("tool", '{"y":1}', tool_call_id="abcdefghi", name="f")
_CALLS = replace(_CALL, tool_calls=(ToolCall("f", {}, "123456789"), *_CALL.tool_calls))
_OTHER_RESULT = replace(_RESULT, content="z", tool_call_id="123456789")
_TRIALS: list[tuple[list[Message], list[Any]]] = [
    ([_SYSTEM, _QUESTION, _ANSWER, _QUESTION, _ANSWER], []),
    ([_SYSTEM, _QUESTION, _CALL, _RESULT, _ANSWER, _QUESTION, _CALL], _TOOLS),
    ([_QUESTION, _CALLS, _OTHER_RESULT, _RESULT, _ANSWER], _TOOLS),
    ([_QUESTION, _CALLS, _RESULT, _OTHER_RESULT, _ANSWER], _TOOLS),
]
_REASONED = [_QUESTION, replace(_ANSWER, reasoning=" R "), _QUESTION, _ANSWER]


class MistralChatEncoder(ChatEncoder):
    tokenizer: MistralTokenizer

    def __init__(self, tokenizer: MistralTokenizer, options: ChatOptions) -> None:
        super().__init__(tokenizer, options)
        for name in ("chat_template", "template_args", "stop_token"):
            if options.get(name):
                raise UsageError(f"{tokenizer.name} has its format built in, and takes no {name}.")
        if options["special_tokens"] == "parse":
            raise UsageError(f"{tokenizer.name} never makes a special token out of text.")
        joined = options["history"] == "joined"
        self._format = MistralFormat(tokenizer, joined=joined)
        self._reference = MistralReference(tokenizer, joined=joined)
        self._spells_token = finder_of(tokenizer.special)

    @cached_property
    def _knows_format(self) -> bool:
        """A later mistral-common, or a later tokenizer, may have another."""
        for trial in [*_TRIALS, (_REASONED, [])] if self.tokenizer.holds_reasoning else _TRIALS:
            try:
                ours = self._examples(self._format.lay_out(*trial), [], weighs=False)
                theirs = self._examples(self._reference.lay_out(*trial), [], weighs=False)
            except Unusual:
                continue
            except BadRecord:
                return False
            pairs = (ours.ids.values, theirs.ids.values), (ours.mask, theirs.mask)
            if not all(np.array_equal(*pair) for pair in pairs):
                return False
        return True

    def slowness(self) -> list[str]:
        unknown = (
            f"{self.tokenizer.name} encodes each conversation through mistral-common, since its "
            "chat format is not one that this tokenloom knows\nUpgrade tokenloom."
        )
        return super().slowness() + ([] if self._knows_format else [unknown])

    def encode(self, records: Sequence[Conversation], log: Log) -> Examples:
        kept: ExampleParts = []
        owners = []
        for number, record in enumerate(records):
            try:
                messages = self._adapt(self.trim(record, log), record.line, log)
                tools = [_acceptable(tool, record.line, log) for tool in record.tools]
                examples = self._lay_out(messages, tools)
            except BadRecord as reason:
                log.reject(record.line, reason)
                continue
            if record.template_args:
                self.report_dropped(record.template_args, record, log)
            if tools and self.tokenizer.version == 1:
                log.add(
                    "warning", "dropped-tools", record.line, self._leaves_out("the list of tools")
                )
            for example in examples:
                if example[1] or (self.options["prompts"] and example is examples[-1]):
                    kept.append(example)
                    owners.append(number)
        return self.finish(self._examples(kept, owners, weighs=has_weights(records)), records, log)

    def _lay_out(self, messages: list[Message], tools: list[Any]) -> ExampleParts:
        if self._knows_format:
            with suppress(Unusual):
                return self._format.lay_out(messages, tools)
        return self._reference.lay_out(messages, tools)

    def _examples(self, layout: ExampleParts, owners: list[int], *, weighs: bool) -> Examples:
        values, edges = self._encode_parts(list(chain.from_iterable(own for own, _ in layout)))
        firsts = offsets_of([len(parts) for parts, _ in layout])
        spans = [span for _, own in layout for span in own]
        places = np.array([span[:2] for span in spans], np.int64).reshape(-1, 2)
        places += np.repeat(firsts[:-1], [len(own) for _, own in layout]).reshape(-1, 1)
        weights = [span[2] for span in spans] if weighs else None
        mask = mask_within(edges[places.ravel()], len(values), weights)
        made = Examples(Ragged(values, edges[firsts]), mask, np.array(owners, np.int64))
        return weighted(made) if weighs else made

    def _encode_parts(self, parts: list[int | str]) -> tuple[Array, Array]:
        """The ids of all parts end to end, and where each part's start."""
        distinct = dict.fromkeys(parts)
        texts = [part for part in distinct if isinstance(part, str)]
        tokens = [part for part in distinct if not isinstance(part, str)]
        singles = Ragged(np.array(tokens, np.uint32), np.arange(len(tokens) + 1))
        table = Ragged.concatenate([self.tokenizer.encode(texts), singles])
        rows = {part: row for row, part in enumerate([*texts, *tokens])}
        ids = table.take(np.fromiter(map(rows.__getitem__, parts), np.int64, len(parts)))
        return ids.values, ids.offsets

    def _adapt(self, messages: list[Message], line: int, log: Log) -> list[Message]:
        if self._spells_token("\n".join([message.content for message in messages])):
            search = self.tokenizer.special_pattern.search
            found = next(filter(None, (search(message.content) for message in messages)))
            headline = f"a message spells out the special token {found[0]}"
            log.add("warning", "special-token-in-message", line, headline, "It is encoded as text.")
        if not any(each.reasoning or each.tool_calls or each.tool_call_id for each in messages):
            return messages
        if not self.tokenizer.holds_reasoning and any(m.reasoning for m in messages):
            log.add("warning", "dropped-reasoning", line, self._leaves_out("a reply's reasoning"))
            messages = [replace(message, reasoning="") for message in messages]
        return [with_short_ids(message) for message in messages]

    def _leaves_out(self, what: str) -> str:
        return f"{self.tokenizer.name} leaves out {what}\nThe model will not see it."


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
