"""Long conversations in linear time.

The rule renders the whole history twice for every reply. Here it is applied to windows instead:
the opening messages, then a few replies. What each window adds is joined up, and accepted only if
it is exactly the conversation's full text, with replies 8, 16, 32 and so on exactly where the rule
itself puts them. Otherwise the caller falls back on the rule.
"""

from dataclasses import replace

from tokenloom.chat.replies.layout import ConversationRenderer, RenderedExample
from tokenloom.core.errors import BadRecord

LONG = 24
"""Replies past which windows are quicker."""
_STEP = 4
_OVERLAP = 2


def lay_out_in_windows(renderer: ConversationRenderer) -> list[RenderedExample] | None:
    """The one example that all replies share, or None if they do not."""
    try:
        example = _join_windows(renderer)
    except BadRecord:
        return None
    if example is None:
        return None
    count = len(renderer.replies)
    for place in [*(2**power for power in range(3, (count - 1).bit_length())), count - 1]:
        true, reply = renderer.example_of(renderer.replies[place]), example.replies[place]
        if (
            true.replies != [reply]
            or renderer.template.shared(true.text[: reply.stop], example.text) < reply.stop
        ):
            return None
    return [RenderedExample(true.text, example.replies)]


def _join_windows(renderer: ConversationRenderer) -> RenderedExample | None:
    messages, numbers = renderer.messages, renderer.replies
    parts, length = [], 0
    joined = RenderedExample("")
    for first in range(0, len(numbers), _STEP):
        last = min(first + _STEP, len(numbers)) - 1
        resume = numbers[max(first - _OVERLAP, 0)]
        skipped = resume - numbers[0]
        kept = messages[: numbers[0]] + messages[resume : numbers[last] + 1]
        window = ConversationRenderer(renderer.profile, renderer.template, kept, renderer.tools)
        examples = window.lay_out(n - skipped for n in numbers[max(first - 1, 0) : last + 1])
        if len(examples) > 1:
            return None
        replies = examples[0].replies
        known = replies.pop(0).stop if first else 0
        shift = length - known
        joined.replies += [
            replace(
                each, number=each.number + skipped, start=each.start + shift, stop=each.stop + shift
            )
            for each in replies
        ]
        parts.append(examples[0].text[known : replies[-1].stop])
        length += len(parts[-1])
    joined.text = "".join(parts)
    return joined
