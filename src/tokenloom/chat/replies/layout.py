"""The rule that finds the replies in a rendered conversation, for any template.

For each reply, render the messages before it with the generation prompt (P), and the messages
through it (F). The reply is what F adds to P, through the token that stops generation:

    P  <user>Hi<end><assistant>
    F  <user>Hi<end><assistant>Hello<end>\\n
                               ^^^^^^^^^^

If that text starts the next reply's, the two share an example. If not, the template has rewritten
history, and the next reply starts an example of its own.
"""

from __future__ import annotations

import re
from collections.abc import Iterable
from dataclasses import dataclass, field
from functools import partial

from msgspec.structs import replace

from tokenloom.chat.messages import Message
from tokenloom.chat.replies import marks
from tokenloom.chat.replies.profile import Form, Profile
from tokenloom.chat.templates.template import Template, Tools
from tokenloom.core.errors import BadRecord

_LONGEST_TOKEN = 64


@dataclass(frozen=True)
class Reply:
    """Where message `number` stands in a text, and whether it fails to continue its prompt."""

    number: int
    start: int
    stop: int
    prompt_mismatch: bool = False


@dataclass
class RenderedExample:
    """The text of one example, and the replies in it."""

    text: str
    replies: list[Reply] = field(default_factory=list)

    def says(self, reply: Reply, wanted: str) -> bool:
        """Whether a reply has all the words of a text, however the template has spaced them."""
        said = self.text[reply.start : reply.stop]
        return wanted.strip() in said or all(word in said for word in re.findall(r"\w+", wanted))


class ConversationRenderer:
    """Renders prefixes of a conversation to find each reply's span."""

    def __init__(
        self, profile: Profile, template: Template, messages: list[Message], tools: Tools
    ) -> None:
        self.profile, self.template, self.messages, self.tools = profile, template, messages, tools
        self.replies = [number for number, each in enumerate(messages) if each.role == "assistant"]
        self._turns = profile.style.present(template, messages)

    def lay_out(self, replies: Iterable[int] | None = None) -> list[RenderedExample]:
        examples: list[RenderedExample] = []
        for number in self.replies if replies is None else replies:
            self.extend(examples, self.example_of(number))
        return examples

    def extend(self, examples: list[RenderedExample], example: RenderedExample) -> None:
        """Add an example, which takes over the last one's replies if it continues their text."""
        if examples:
            end = examples[-1].replies[-1].stop
            room = example.replies[0].start if example.replies else len(example.text)
            if self.template.shared(examples[-1].text[:end], example.text) == end <= room:
                example.replies[:0] = examples.pop().replies
        examples.append(example)

    def render(self, count: int, *, prompt: bool = False) -> str:
        """The first `count` messages."""
        return self.template.render(self._turns[:count], self.tools, prompt=prompt)

    def render_others(self, messages: list[Message], tools: Tools, *, prompt: bool = False) -> str:
        return self.template.render(
            self.profile.style.present(self.template, messages), tools, prompt=prompt
        )

    def example_of(self, number: int) -> RenderedExample:
        """The conversation through one reply, in the context that the reply has at inference."""
        full = self.render(number + 1)
        if number == 0:
            text, start, prompt_mismatch = full, self._after_header(number, full), False
        elif full.startswith(prompt := self.render(number, prompt=True)):
            text, start, prompt_mismatch = full, len(prompt), False
        else:
            text, start, prompt_mismatch = self._reconcile(number, prompt, full)
        text, stop = self.close(number, text)
        if stop <= start:
            raise BadRecord("dropped-text", f"the chat template leaves out message {number + 1}")
        return RenderedExample(text, [Reply(number, start, stop, prompt_mismatch)])

    def close(self, number: int, text: str) -> tuple[str, int]:
        """A text that ends with reply `number`, given its stop token, and the place after that."""
        reply = self.messages[number]
        ending = self.profile.ending(Form.of(reply, self.tools))
        for keep_text in (False, True):
            if text.endswith(ending.tail):
                break
            # It does not end as others of its form do, so look at it in its own context.
            marked = [*self.messages[:number], marks.marked_like(reply, keep_text=keep_text)]
            ending = self.profile.stops.ending(marked, self.tools, self.render_others)
        if not text.endswith(ending.tail):
            raise _lost(number, "ends")
        text = text.removesuffix(ending.tail) + ending.stop
        return text + ending.rest, len(text)

    def _opening(self, number: int, prompt: str) -> tuple[str, str] | None:
        """What follows the content of the message before a reply: in P, and in F."""
        before, previous = self.messages[: number - 1], self.messages[number - 1]
        render = partial(self.render_others, tools=self.tools)
        for content in (marks.QUESTION, previous.content + marks.QUESTION):
            marked = [*before, replace(previous, content=content)]
            in_prompt = marks.after_last_mark(render(marked, prompt=True))
            in_full = marks.after_last_mark(render([*marked, self.messages[number]]))
            if in_prompt is not None and in_full is not None and prompt.endswith(in_prompt):
                return in_prompt, in_full
        return None

    def parting(self, prompt: str, full: str) -> int:
        """Where two texts part. The token `<think>` and the text `<b>` part before the `<`."""
        same = self.template.shared(prompt, full)
        tokens = self.profile.tokenizer.added_pattern.finditer(
            prompt, max(same - _LONGEST_TOKEN, 0)
        )
        return next((token.start() for token in tokens if token.start() < same < token.end()), same)

    def _reconcile(self, number: int, prompt: str, full: str) -> tuple[str, int, bool]:
        """The text and the reply's start, where F does not start with P."""
        parting, found = self.parting(prompt, full), self._opening(number, prompt)
        if found is None:
            if parting >= len(prompt) - len(self.profile.header):
                return full, parting, True
            return full, self._after_header(number, full), False
        in_prompt, in_full = found
        history = len(prompt) - len(in_prompt)
        if parting >= history:
            return full, parting, True
        if not full.endswith(in_full):
            raise _lost(number, "starts")
        # They part in the history, which the model will see as P has it.
        same = self.parting(in_prompt, in_full)
        return prompt[:history] + in_full, history + same, same < len(in_prompt)

    def _after_header(self, number: int, full: str) -> int:
        """Where a reply starts if no message shows before it."""
        marked = marks.marked_like(self.messages[number], keep_text=False)
        text = self.render_others([*self.messages[:number], marked], self.tools)
        before, header = text.partition(marks.MARK)[0], self.profile.header
        while header not in before:
            header = header[:-1]
        start = before.rfind(header) + len(header)
        if marks.MARK not in text or self.template.shared(before[:start], full) < start:
            raise _lost(number, "starts")
        return start


def _lost(number: int, where: str) -> BadRecord:
    return BadRecord(
        "reply-not-found",
        f"cannot tell where message {number + 1} {where} in the rendered text",
        "The chat template treats it unlike a dummy reply. Check the message for template markers.",
    )
