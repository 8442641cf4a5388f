"""Long conversations in linear time.

The rule renders the whole history twice for every reply. Here it is applied to windows instead:
the opening messages, then a few replies. What each window adds is joined up, and accepted only if
it is exactly the conversation's full text, with replies 8, 16, 32 and so on exactly where the rule
itself puts them. Otherwise the caller falls back on the rule.
"""

from dataclasses import replace

from tokenloom.errors import BadRecord
from tokenloom.tasks.chat.layout import Script, Sheet

LONG = 24
"""Replies past which windows are quicker."""
_STEP = 4
_OVERLAP = 2


def lay_out_in_windows(script: Script) -> list[Sheet] | None:
    """The one sheet that all replies share, or None if they do not."""
    try:
        sheet = _join_windows(script)
    except BadRecord:
        return None
    if sheet is None:
        return None
    count = len(script.replies)
    for place in [*(2**power for power in range(3, (count - 1).bit_length())), count - 1]:
        true, reply = script.sheet_of(script.replies[place]), sheet.replies[place]
        if (
            true.replies != [reply]
            or script.template.shared(true.text[: reply.stop], sheet.text) < reply.stop
        ):
            return None
    return [Sheet(true.text, sheet.replies)]


def _join_windows(script: Script) -> Sheet | None:
    messages, numbers = script.messages, script.replies
    parts, length = [], 0
    joined = Sheet("")
    for first in range(0, len(numbers), _STEP):
        last = min(first + _STEP, len(numbers)) - 1
        resume = numbers[max(first - _OVERLAP, 0)]
        skipped = resume - numbers[0]
        kept = messages[: numbers[0]] + messages[resume : numbers[last] + 1]
        window = Script(script.profile, script.template, kept, script.tools)
        sheets = window.lay_out(n - skipped for n in numbers[max(first - 1, 0) : last + 1])
        if len(sheets) > 1:
            return None
        replies = sheets[0].replies
        known = replies.pop(0).stop if first else 0
        shift = length - known
        joined.replies += [
            replace(
                each, number=each.number + skipped, start=each.start + shift, stop=each.stop + shift
            )
            for each in replies
        ]
        parts.append(sheets[0].text[known : replies[-1].stop])
        length += len(parts[-1])
    joined.text = "".join(parts)
    return joined
