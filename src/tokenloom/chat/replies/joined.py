"""`history="joined"`: one example, with each reply labelled as it stands in the full text.

The other speakers' contents are marked at both ends. A reply then lies in the gap between two
marks, after the text that opens a reply, through the token that stops it.
"""

import re
from itertools import accumulate

from msgspec.structs import replace

from tokenloom.chat.messages import Message
from tokenloom.chat.replies import marks
from tokenloom.chat.replies.layout import ConversationRenderer, RenderedExample, Reply
from tokenloom.chat.replies.profile import Form
from tokenloom.core.errors import BadRecord

_MARKS = re.compile(marks.mark(r"(\d+(?:start|end))"))


def lay_out_joined(renderer: ConversationRenderer) -> list[RenderedExample]:
    if example := _from_full_text(renderer):
        return [example]
    if len(examples := renderer.lay_out()) == 1:
        return examples
    raise BadRecord(
        "cannot-join",
        "cannot find every reply in the conversation's full text",
        "The chat template drops or rewrites the turns around it. Leave out --history joined.",
    )


def _from_full_text(renderer: ConversationRenderer) -> RenderedExample | None:
    messages = renderer.messages
    unanswered = messages[-1].role != "assistant"
    full = renderer.render(len(messages), prompt=unanswered)
    marked = [_marked(number, message) for number, message in enumerate(messages)]
    parts = _MARKS.split(renderer.render_others(marked, renderer.tools, prompt=unanswered))
    if "".join(parts[::2]) != full:
        return None
    places = dict(zip(parts[1::2], accumulate(map(len, parts[::2])), strict=False))

    example = RenderedExample(full)
    for number in renderer.replies:
        if number == 0:
            start = renderer.example_of(0).replies[0].start
        elif (gap := places.get(f"{number - 1}end")) is None:
            return None
        else:
            # P shows what opens the reply. Only the turns just before it have a say in that.
            recent = marked[_last_question(messages, number) : number]
            prompt = renderer.render_others(recent, renderer.tools, prompt=True)
            opening = marks.after_last_mark(prompt) or ""
            start = gap + renderer.parting(opening, full[gap:])
        if number == len(messages) - 1:
            example.text, stop = renderer.close(number, full)
        else:
            stop = _stop_before(renderer, number, full, start, places.get(f"{number + 1}start"))
        example.replies.append(reply := Reply(number, start, stop))
        # Some templates move a reply's text away from its calls, to after their results.
        text = messages[number].content if messages[number].tool_calls else ""
        moved = not example.says(reply, text) and example.says(Reply(number, stop, len(full)), text)
        if stop <= start or moved:
            return None
    return example


def _last_question(messages: list[Message], reply: int) -> int:
    return next((i for i in range(reply - 1, 0, -1) if messages[i].role == "user"), 0)


def _stop_before(
    renderer: ConversationRenderer, number: int, full: str, start: int, end: int | None
) -> int:
    """The place after the reply's stop token, searching back from the next content. -1 if none."""
    found = renderer.profile.stop_in_history(Form.of(renderer.messages[number], renderer.tools))
    if found is None or end is None:
        return -1
    token, recurrences = found
    for _ in range(recurrences + 1):
        if (end := full.rfind(token, start, end)) < 0:
            return -1
    return end + len(token)


def _marked(number: int, message: Message) -> Message:
    if message.role == "assistant":
        return message
    core = message.content.strip()
    before, _, after = message.content.partition(core) if core else (message.content, "", "")
    start, end = marks.mark(f"{number}start"), marks.mark(f"{number}end")
    return replace(message, content=before + start + core + end + after)
