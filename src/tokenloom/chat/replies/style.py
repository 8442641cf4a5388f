"""How to hand messages to a template. Templates disagree, so each is asked once, by trying."""

from __future__ import annotations

import itertools
import re
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass, replace
from typing import Any, Literal

from tokenloom.chat.messages import Message
from tokenloom.chat.replies import marks
from tokenloom.chat.templates.template import Template, Tools, Turn
from tokenloom.chat.tools import with_short_ids
from tokenloom.core.errors import BadRecord

_PRINTED_PART = re.compile(r"\{'type': '(text|thinking)'")


@dataclass(frozen=True)
class Style:
    typed_parts: bool = False
    arguments_as_text: bool = False
    call_content: Literal["empty", "null", "absent"] = "empty"
    short_ids: bool = False
    reasoning_key: str = "reasoning_content"
    has_developer: bool = False
    needs_system: bool = False
    needs_tools: bool = False

    def adapt(self, messages: list[Message]) -> list[Message]:
        """The changes to values, which come before `present` changes their arrangement."""
        return [with_short_ids(message) for message in messages] if self.short_ids else messages

    def present(self, template: Template, messages: Iterable[Message]) -> list[Turn]:
        return [self._turn(template, message) for message in messages]

    def render(
        self,
        template: Template,
        messages: list[Message],
        tools: Tools = (),
        *,
        prompt: bool = False,
    ) -> str:
        """Render a dummy conversation."""
        if self.needs_system and messages[0].role != "system":
            messages = [Message("system", "System."), *messages]
        if self.needs_tools and not tools:
            tools = [marks.tool("function")]
        return template.render(self.present(template, self.adapt(messages)), tools, prompt=prompt)

    def _turn(self, template: Template, message: Message) -> Turn:
        role = "system" if message.role == "developer" and not self.has_developer else message.role
        turn: Turn = {"role": role, "content": message.content}
        if self.typed_parts:
            turn["content"] = [{"type": "text", "text": message.content}]
        if message.reasoning and self.reasoning_key == "part":
            thought = {"type": "thinking", "thinking": message.reasoning}
            turn["content"] = [thought, {"type": "text", "text": message.content}]
        elif message.reasoning:
            turn[self.reasoning_key] = message.reasoning
        if message.tool_calls:
            if not message.content and self.call_content == "null":
                turn["content"] = None
            elif not message.content and self.call_content == "absent":
                del turn["content"]
            turn["tool_calls"] = []
        for call in message.tool_calls:
            arguments: Any = call.arguments
            if self.arguments_as_text:
                arguments = template.to_json(arguments)
            function = {"name": call.name, "arguments": arguments}
            turn["tool_calls"].append({"id": call.id, "type": "function", "function": function})
        if message.tool_call_id:
            turn["tool_call_id"] = message.tool_call_id
        if message.name:
            turn["name"] = message.name
        return turn


def find_style(template: Template) -> Style:
    """For each choice, the first way that loses nothing, or the plainest if all do."""

    def keeping(styles: Iterable[Style], reply: Message, wanted: Sequence[str]) -> Iterator[Style]:
        tools = [marks.tool(call.name) for call in reply.tool_calls]
        for style in styles:
            try:
                text = style.render(template, [marks.USER, reply], tools)
            except BadRecord:
                continue
            # A list of parts does not count if the template has only printed the list itself.
            if all(part in text for part in wanted) and not _PRINTED_PART.search(text):
                yield style

    style = Style(has_developer=any(f"{q}developer{q}" in template.source for q in "'\""))
    contents = (
        replace(style, needs_tools=tools, needs_system=system, typed_parts=parts)
        for tools, system, parts in itertools.product((False, True), repeat=3)
    )
    style = next(keeping(contents, marks.reply(), [marks.QUESTION, marks.TEXT]), style)

    calling = marks.reply(text=False, calls=1)
    ways = itertools.product((False, True), ("empty", "null", "absent"), (False, True))
    calls = (
        replace(style, short_ids=short, call_content=content, arguments_as_text=as_text)  # type: ignore[arg-type]
        for short, content, as_text in ways
    )
    arguments = list(calling.tool_calls[0].arguments.values())
    style = next(keeping(calls, calling, arguments), style)
    # A template may take an empty string for a text, and write an empty message before the call.
    if null := next(keeping([replace(style, call_content="null")], calling, arguments), None):
        tools = [marks.tool(calling.tool_calls[0].name)]
        texts = [each.render(template, [marks.USER, calling], tools) for each in (style, null)]
        style = null if len(texts[1]) < len(texts[0]) else style

    keys = [
        replace(style, reasoning_key=key) for key in ("reasoning_content", "thinking", "reasoning")
    ]
    if any(f"{q}thinking{q}" in template.source for q in "'\"") and "type" in template.source:
        keys.append(replace(style, reasoning_key="part"))
    # Some templates keep reasoning only before a call.
    thoughts = marks.reply(reasoning=True), marks.reply(text=False, reasoning=True, calls=1)
    found = (each for reply in thoughts for each in keeping(keys, reply, [marks.REASONING]))
    return next(found, style)
