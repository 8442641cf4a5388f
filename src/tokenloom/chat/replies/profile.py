"""What a template does with conversations, learnt from dummy ones and kept."""

from __future__ import annotations

import itertools
from collections.abc import Callable, Iterator
from contextlib import suppress
from dataclasses import dataclass
from functools import cache, cached_property, lru_cache, partial
from typing import NamedTuple

from msgspec.structs import replace

from tokenloom.chat.messages import Message, Role
from tokenloom.chat.replies import marks
from tokenloom.chat.replies.endings import Ending, Stops
from tokenloom.chat.replies.style import find_style
from tokenloom.chat.templates.template import Template, Tools
from tokenloom.core.errors import BadRecord, quote
from tokenloom.tokenizers.base import Tokenizer

_ANOTHER_TEMPLATE = "Pass --chat-template with one that can hold it. The built-in chatml has tools."
_NO_SWITCH = "Give these replies the reasoning that the prompt expects, or use another template."


class Remark(NamedTuple):
    """A warning about a conversation. One that is `tallied` is given once, with a count."""

    code: str
    message: str
    tallied: bool = False


class Form(NamedTuple):
    """Which parts a reply has. Replies of one form end alike, and lose the same parts."""

    text: bool
    reasoning: bool
    calls: int
    tools: bool

    @classmethod
    def of(cls, reply: Message, tools: Tools) -> Form:
        calls = min(len(reply.tool_calls), 3)
        return cls(bool(reply.content) or not calls, bool(reply.reasoning), calls, bool(tools))

    def dummy(self) -> tuple[list[Message], Tools]:
        reply = marks.reply(text=self.text, reasoning=self.reasoning, calls=self.calls)
        names = [call.name for call in reply.tool_calls] or ["function"]
        return [marks.USER, reply], [marks.tool(name) for name in names] if self.tools else []


@dataclass(eq=False)
class Profile:
    template: Template
    tokenizer: Tokenizer
    stop_token: str | None

    def __post_init__(self) -> None:
        self.style = find_style(self.template)
        self.stops = Stops(self.template, self.style, self.tokenizer, self.stop_token)
        self.render = partial(self.style.render, self.template)
        self.ending = cache(self._ending)
        self.stop_in_history = cache(self._stop_in_history)
        self.mismatch = cache(self._mismatch)
        self._lost_from_reply = cache(self._lost_from_reply_of)
        self._lost_from_context = lru_cache(4096)(self._lost_from_context_of)

    @cached_property
    def header(self) -> str:
        """What the generation prompt adds."""
        bare, prompted = (self.render([marks.USER], prompt=prompt) for prompt in (False, True))
        return prompted[self.template.shared(bare, prompted) :]

    def _ending(self, form: Form) -> Ending:
        return self.stops.ending(*form.dummy(), self.render)

    def _stop_in_history(self, form: Form) -> tuple[str, int] | None:
        return self.stops.in_history(
            self.stops.between(*form.dummy(), self.render), self.ending(form)
        )

    def _mismatch(self, form: Form) -> Remark:
        """The warning for a reply that does not continue its generation prompt."""
        messages, tools = form.dummy()

        def agree(render: Callable[..., str]) -> bool:
            return render(messages, tools).startswith(render(messages[:1], tools, prompt=True))

        switch = self._switch_for(agree)
        return Remark(
            "prompt-mismatch",
            "replies that do not continue the generation prompt: {count}\n"
            f"The prompt is {quote(self.header, 100)}. Each is labelled from where the two part, "
            "so the model is trained on a start that it will not get at inference.\n"
            + (f"Pass {switch} to make them agree." if switch else _NO_SWITCH),
            tallied=True,
        )

    def _switch_for(self, wanted: Callable[[Callable[..., str]], bool]) -> str | None:
        """The flag that sets a variable about thinking so that the template does what is wanted."""
        source, date = self.template.source, self.template.date
        names = [
            name for name in self.template.unset_variables() if "think" in name or "reason" in name
        ]
        for name, value in itertools.product(names, (False, True)):
            switched = Template(source, {**self.template.variables, name: value}, date)
            with suppress(BadRecord):
                if wanted(partial(self.style.render, switched)):
                    return f"--template-args {name}={str(value).lower()}"
        return None

    def losses(self, messages: list[Message], tools: Tools) -> list[Remark]:
        """Warnings for what the template leaves out. Raises if that includes a trained call."""
        outline = tuple((each.role, len(each.tool_calls)) for each in messages)
        remarks = dict.fromkeys(self._lost_from_context(outline, bool(tools)))
        for message in messages:
            if message.role == "assistant":
                remarks |= dict.fromkeys(
                    self._lost_from_reply(Form.of(message, tools), message.trained)
                )
        return list(remarks)

    def _lost_from_reply_of(self, form: Form, trained: bool) -> list[Remark]:
        messages, tools = form.dummy()
        try:
            text = self.render(messages, tools)
        except BadRecord:
            # A template that knows no calls may refuse the empty reply that it sees instead.
            if form.calls and "tool_calls" not in self.template.source:
                return [_dropped("call", "a tool call", error=trained)]
            raise
        remarks = []
        if not all(kept := [call.arguments["key"] in text for call in messages[-1].tool_calls]):
            what = "some of a reply's parallel tool calls" if any(kept) else "a tool call"
            what += " that comes with text" if form.text and not any(kept) else ""
            remarks.append(_dropped("call", what, error=trained))
        if form.text and marks.TEXT not in text:
            what = "the text beside a tool call" if form.calls else "a reply's text"
            remarks.append(_dropped("text", what, error=trained and not form.calls))
        if trained and form.reasoning and marks.REASONING not in text:
            switch = self._switch_for(lambda render: marks.REASONING in render(messages, tools))
            advice = (
                f"Pass {switch} to keep it." if switch else "Pass a --chat-template that has it."
            )
            remarks.append(_dropped("reasoning", "a reply's reasoning", advice))
        if trained and (stop := self.ending(form).stop) and not self._is_token(stop):
            message = (
                f"conversations whose replies stop at {quote(stop)}, which is not a token: "
                "{count}\n"
                "Generation will have to stop at that text. Pass the template's markers to "
                "--add-tokens, or use the model's own template."
            )
            remarks.append(Remark("stop-is-text", message, tallied=True))
        return remarks

    def stop_ids(self) -> Iterator[int]:
        """The tokens at which a reply of text, and one of a call, are trained to stop."""
        for form in Form(True, False, 0, False), Form(False, False, 1, True):
            with suppress(BadRecord):
                self._lost_from_reply(form, True)  # Raises if the template has no such reply.
                if (stop := self.ending(form).stop) and self._is_token(stop):
                    special = [
                        self.tokenizer.special[each]
                        for each in self.tokenizer.special_pattern.findall(stop)
                    ]
                    yield special[-1] if special else self.tokenizer.single_id(stop)

    def _is_token(self, stop: str) -> bool:
        if found := self.tokenizer.special_pattern.search(stop):
            # A token that is marked as normalized may be matched only after a space.
            return self.tokenizer.special[found[0]] in self.tokenizer.encode([f"a{stop}"])[0]
        return len(self.tokenizer.encode([stop])[0]) == 1

    def _lost_from_context_of(
        self, outline: tuple[tuple[Role, int], ...], tools: bool
    ) -> list[Remark]:
        messages = list(_dummies(outline))
        context = (
            messages[:-1] if messages[-1].role == "assistant" and len(messages) > 1 else messages
        )
        try:
            text = self.render(context, [marks.tool(marks.TOOL)] if tools else [], prompt=True)
        except BadRecord:
            return []
        lost = {
            each.role for each in context if each.role != "assistant" and each.content not in text
        }
        remarks = (
            [_dropped("tools", "the list of tools")] if tools and marks.TOOL not in text else []
        )
        if lost & {"system", "developer"}:
            remarks.append(_dropped("system", "a system prompt"))
        if "tool" in lost:
            remarks.append(_dropped("message", "a tool's result"))
        if "user" in lost:
            remarks.append(_dropped("message", "a user's message"))
        return remarks


def _dummies(outline: tuple[tuple[Role, int], ...]) -> Iterator[Message]:
    waiting: list[Message] = []
    for number, (role, calls) in enumerate(outline):
        if role == "assistant":
            yield (reply := marks.reply(text=not calls, calls=calls))
            waiting = marks.answers_to(reply) if calls else waiting
        else:
            blank = waiting.pop(0) if role == "tool" and waiting else Message(role)
            yield replace(blank, content=marks.mark(number))


def _dropped(
    kind: str, what: str, advice: str = _ANOTHER_TEMPLATE, *, error: bool = False
) -> Remark:
    headline = f"the chat template leaves out {what}"
    if error:
        cause = "The model would be trained on the reply without it."
        raise BadRecord(f"dropped-{kind}", headline, cause, advice)
    return Remark(f"dropped-{kind}", f"{headline}\nThe model will not see it. {advice}")
