"""`history="joined"`: one example, with each reply labelled as it stands in the full text.

The other speakers' contents are marked at both ends. A reply then lies in the gap between two
marks, after the text that opens a reply, through the token that stops it.
"""

import re
from itertools import accumulate

from msgspec.structs import replace

from tokenloom.errors import BadRecord
from tokenloom.records.types import Message
from tokenloom.tasks.chat import marks
from tokenloom.tasks.chat.layout import Reply, Script, Sheet
from tokenloom.tasks.chat.profile import Form

_MARKS = re.compile(marks.mark(r"(\d+(?:start|end))"))


def lay_out_joined(script: Script) -> list[Sheet]:
    if sheet := _from_full_text(script):
        return [sheet]
    if len(sheets := script.lay_out()) == 1:
        return sheets
    raise BadRecord(
        "cannot-join",
        "cannot find every reply in the conversation's full text",
        "The chat template drops or rewrites the turns around it. Leave out --history joined.",
    )


def _from_full_text(script: Script) -> Sheet | None:
    messages = script.messages
    unanswered = messages[-1].role != "assistant"
    full = script.render(len(messages), prompt=unanswered)
    marked = [_marked(number, message) for number, message in enumerate(messages)]
    parts = _MARKS.split(script.render_others(marked, script.tools, prompt=unanswered))
    if "".join(parts[::2]) != full:
        return None
    places = dict(zip(parts[1::2], accumulate(map(len, parts[::2])), strict=False))

    sheet = Sheet(full)
    for number in script.replies:
        if number == 0:
            start = script.sheet_of(0).replies[0].start
        elif (gap := places.get(f"{number - 1}end")) is None:
            return None
        else:
            # P shows what opens the reply. Only the turns just before it have a say in that.
            recent = marked[_last_question(messages, number) : number]
            prompt = script.render_others(recent, script.tools, prompt=True)
            opening = marks.after_last_mark(prompt) or ""
            start = gap + script.parting(opening, full[gap:])
        if number == len(messages) - 1:
            sheet.text, stop = script.close(number, full)
        else:
            stop = _stop_before(script, number, full, start, places.get(f"{number + 1}start"))
        sheet.replies.append(reply := Reply(number, start, stop))
        # Some templates move a reply's text away from its calls, to after their results.
        text = messages[number].content if messages[number].tool_calls else ""
        moved = not sheet.says(reply, text) and sheet.says(Reply(number, stop, len(full)), text)
        if stop <= start or moved:
            return None
    return sheet


def _last_question(messages: list[Message], reply: int) -> int:
    return next((i for i in range(reply - 1, 0, -1) if messages[i].role == "user"), 0)


def _stop_before(script: Script, number: int, full: str, start: int, end: int | None) -> int:
    """The place after the reply's stop token, searching back from the next content. -1 if none."""
    found = script.profile.stop_in_history(Form.of(script.messages[number], script.tools))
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
