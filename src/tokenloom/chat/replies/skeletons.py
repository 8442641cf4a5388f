"""The fast path: apply the rule once for each shape of conversation, then only splice.

The second time that a shape turns up, `label` runs on stand-ins for its values. That gives texts
with placeholders, the places of the replies among them, and the steps that say for which values the
result holds (see `chat.templates.symbols`). Any other conversation takes the plain path.
"""

from __future__ import annotations

from collections.abc import Callable, Hashable, Sequence
from dataclasses import dataclass
from functools import cached_property
from itertools import accumulate, pairwise
from operator import itemgetter
from typing import Any

from tokenloom.chat.messages import Message, ToolCall
from tokenloom.chat.options import ChatOptions
from tokenloom.chat.replies import marks
from tokenloom.chat.replies.labeller import Labelled, label
from tokenloom.chat.replies.profile import Profile, Remark
from tokenloom.chat.templates.symbols import Step, Trace, Untraceable, Values, split_placeholders
from tokenloom.chat.templates.template import Tools
from tokenloom.chat.templates.tracing import TracingTemplate
from tokenloom.core.errors import BadRecord

_MOST_SHAPES = 4096


@dataclass(frozen=True, slots=True)
class _Pattern:
    """One example's text as parts, of which the odd ones are values. `pick` gives those.

    Each of `cuts` is a reply's edge, as the values and the literal characters before it.
    """

    parts: list[str]
    pick: Callable[[Values], Sequence[str]]
    cuts: list[tuple[int, int]]

    @classmethod
    def of(cls, text: str, edges: list[int]) -> _Pattern:
        parts: list[str] = []
        placeholders: list[int] = []
        cuts = []
        for start, stop in pairwise([0, *edges, len(text)]):
            literals, numbers = split_placeholders(text[start:stop])
            for literal in literals:
                parts += [literal, ""]
            # Value -1 is always empty, and keeps literals and placeholders in turn across an edge.
            placeholders += [*numbers, -1]
            cuts.append((len(placeholders), sum(map(len, parts))))
        return cls(parts, _picker(placeholders), cuts[:-1])


@dataclass(frozen=True, slots=True)
class _Skeleton:
    steps: list[Step]
    patterns: list[_Pattern]
    printed: Callable[[Values], Sequence[str]]
    remarks: dict[Remark, int]
    replies: list[list[int]]

    def splice(self, values: Values, forbidden: Callable[[str], Any] | None) -> Labelled | None:
        try:
            for step in self.steps:
                if not step(values):
                    return None
        except Exception:  # The plain path will meet the same failure, and report it.
            return None
        values.append("")
        if forbidden and forbidden("".join(self.printed(values))):
            return None
        texts = []
        for pattern in self.patterns:
            parts = pattern.parts.copy()
            parts[1::2] = filled = pattern.pick(values)
            ends = [0, *accumulate(map(len, filled))]
            texts.append(("".join(parts), [ends[count] + fixed for count, fixed in pattern.cuts]))
        return Labelled(texts, self.remarks, self.replies)


class Skeletons:
    """A conversation with a value that `forbidden` finds something in is left to the plain path."""

    def __init__(
        self, profile: Profile, options: ChatOptions, forbidden: Callable[[str], Any] | None
    ) -> None:
        self._profile, self._options = profile, options
        self._forbidden = forbidden
        self._seen: set[Hashable] = set()
        self._known: dict[Hashable, _Skeleton | None] = {}

    @cached_property
    def _tracing(self) -> TracingTemplate | None:
        try:
            return TracingTemplate(self._profile.template)
        except Untraceable:
            return None

    @cached_property
    def can_trace(self) -> bool:
        """Whether the simplest conversation takes the fast path, unless the template refuses it."""
        simplest = [marks.USER, marks.reply()]
        try:
            label(self._profile, self._profile.template, self._options, simplest, ())
        except BadRecord:
            return True
        return self._trace(simplest, ()) is not None

    def label(self, messages: list[Message], tools: Tools) -> Labelled | None:
        """What `label` would give, or None if the caller has to ask it."""
        shape, values = _take_apart(messages, tools)
        if (skeleton := self._known.get(shape)) is None:
            if shape in self._known:
                return None
            if len(self._seen) > _MOST_SHAPES:
                self._seen.clear()
                self._known.clear()
            if shape not in self._seen:
                self._seen.add(shape)
                return None
            skeleton = self._known[shape] = self._trace(messages, tools)
        return skeleton.splice(values, self._forbidden) if skeleton else None

    def _trace(self, messages: list[Message], tools: Tools) -> _Skeleton | None:
        if (tracing := self._tracing) is None:
            return None
        trace = tracing.start()
        try:
            stand_ins = [_stand_in(message, trace) for message in messages]
            opaque = [trace.object() for _ in tools]
            texts, remarks, replies = label(
                self._profile, tracing, self._options, stand_ins, opaque
            )
            patterns = [_Pattern.of(*each) for each in texts]
            printed = dict.fromkeys(n for text, _ in texts for n in split_placeholders(text)[1])
            return _Skeleton(trace.steps, patterns, _picker([*printed, -1]), remarks, replies)
        except (Untraceable, BadRecord):
            return None
        finally:
            tracing.stop()


def _picker(numbers: list[int]) -> Callable[[Values], Sequence[str]]:
    return itemgetter(*numbers) if len(numbers) > 1 else lambda values: [values[numbers[0]]]


def _take_apart(messages: list[Message], tools: Tools) -> tuple[Hashable, Values]:
    """A conversation's shape, and its values in the order in which `_stand_in` numbers them."""
    shape: list[Hashable] = [len(tools)]
    values: Values = []
    for each in messages:
        more = each.tool_calls or each.reasoning or each.name or each.tool_call_id
        if each.content and each.weight and not more:
            shape.append(each.role)
            values.append(each.content)
            continue
        parts: Values = [each.content, each.reasoning]
        for call in each.tool_calls:
            parts += [call.name, call.arguments, call.id]
        parts += [each.tool_call_id, each.name]
        shape.append((each.role, bool(each.weight), *map(bool, parts)))
        values += filter(None, parts)
    values += tools
    return tuple(shape), values


def _stand_in(message: Message, trace: Trace) -> Message:
    def text(value: str) -> str:
        return value and trace.text()

    return Message(
        message.role,
        text(message.content),
        text(message.reasoning),
        tuple(
            ToolCall(text(call.name), call.arguments and trace.object(), text(call.id))
            for call in message.tool_calls
        ),
        text(message.tool_call_id),
        text(message.name),
        message.weight,
    )
