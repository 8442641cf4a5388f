"""Where a reply stops: the token at which the model would stop generating."""

from __future__ import annotations

import re
from collections.abc import Callable
from dataclasses import dataclass
from functools import cached_property

from tokenloom.chat.messages import Message
from tokenloom.chat.replies import marks
from tokenloom.chat.replies.style import Style
from tokenloom.chat.templates.template import Template, Tools
from tokenloom.core.errors import BadRecord
from tokenloom.tokenizers.base import Tokenizer
from tokenloom.tokenizers.patterns import any_of


@dataclass(frozen=True)
class Ending:
    """In a text that ends with the reply, `tail` gives way to `stop` and `rest`.

    `stop` is labelled, and `rest` is not. Usually the two make up `tail`; they differ from it
    where the template leaves the stop token to the next turn.
    """

    tail: str
    stop: str
    rest: str = ""


@dataclass
class Stops:
    template: Template
    style: Style
    tokenizer: Tokenizer
    override: str | None

    def ending(self, messages: list[Message], tools: Tools, render: Callable[..., str]) -> Ending:
        """The ending of the last message, whose parts must be marked."""
        after = marks.after_last_mark(render(messages, tools)) or ""
        if found := self._eos.search(after):
            return _within(after, *found.span())
        between = self.between(messages, tools, render)
        if (found := self._eos.search(between)) and not self._is_closed(
            after, between, found.start()
        ):
            return self._from_next_turn(after, between, found.end())
        if self.override:
            return Ending("", self.override)
        if special := list(self.tokenizer.special_pattern.finditer(after)):
            return _within(after, *special[0 if self._prompts_unasked else -1].span())
        if found := self.tokenizer.special_pattern.search(between):
            return self._from_next_turn(after, between, found.end())
        # No special token marks the end at all, so some ordinary text has to.
        closing = self._plain_closing
        if closing.strip() and after.endswith(closing):
            return _within(after, len(after) - len(closing), len(after.rstrip()))
        if between.strip():
            return self._from_next_turn(after, between, len(between.rstrip()))
        return Ending("", self.tokenizer.pieces[self.tokenizer.require_eos()])

    def between(self, messages: list[Message], tools: Tools, render: Callable[..., str]) -> str:
        """The text between the last message's content and that of the turn that would follow."""
        try:
            text = render(messages + marks.answers_to(messages[-1]), tools)
        except BadRecord:
            return ""
        before, found, _ = text.partition(marks.NEXT)
        # A result's header may repeat the name of its call.
        for call in messages[-1].tool_calls:
            value = call.arguments["key"]
            head, value, rest = before.rpartition(value)
            before = head + value + rest.replace(call.name, "name")
        return (marks.after_last_mark(before) or "") if found else ""

    def in_history(self, between: str, ending: Ending) -> tuple[str, int] | None:
        """What stops a reply that `between` follows, and how often it recurs after that."""
        own = any_of([ending.stop.strip()])
        for pattern in (self._eos, own, self.tokenizer.special_pattern):
            if found := pattern.search(between):
                return found[0], between.count(found[0], found.end())
        return None

    @cached_property
    def _eos(self) -> re.Pattern[str]:
        pieces = self.tokenizer.pieces
        return any_of(
            [self.override] if self.override else [pieces[i] for i in self.tokenizer.eos_ids]
        )

    def _is_closed(self, after: str, between: str, eos: int) -> bool:
        """Whether the next turn has opened before this EOS, which is then not the reply's."""
        return bool(self.tokenizer.special_pattern.search(between, len(after), eos))

    def _from_next_turn(self, after: str, between: str, end: int) -> Ending:
        same = min(self.template.shared(after, between), end)
        return Ending(after[same:], between[same:end])

    @cached_property
    def _prompts_unasked(self) -> bool:
        pair = [marks.USER, marks.reply()]
        asked, unasked = (self.style.render(self.template, pair, prompt=p) for p in (True, False))
        return asked == unasked

    @cached_property
    def _plain_closing(self) -> str:
        text = self.style.render(self.template, [marks.USER, marks.reply()])
        return marks.after_last_mark(text) or ""


def _within(after: str, start: int, stop: int) -> Ending:
    return Ending(after[start:], after[start:stop], after[stop:])
