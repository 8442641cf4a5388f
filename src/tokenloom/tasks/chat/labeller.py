"""One conversation under one template, the plain way: render, then apply the rule."""

from __future__ import annotations

from collections import Counter
from typing import NamedTuple

from tokenloom.options import Options
from tokenloom.records.types import Message
from tokenloom.tasks.chat.joined import lay_out_joined
from tokenloom.tasks.chat.layout import Script, Sheet
from tokenloom.tasks.chat.profile import Form, Profile, Remark
from tokenloom.tasks.chat.windows import LONG, lay_out_in_windows
from tokenloom.tokenizers.templates.template import Template, Tools

_LOST_REASONING = Remark(
    "dropped-reasoning",
    "the chat template leaves out a reply's reasoning\n"
    "The model will not see it. Use another template, or leave out --history joined.",
)


class Labelled(NamedTuple):
    """A conversation's examples as texts, each with the `[start, stop, …]` of what is trained."""

    texts: list[tuple[str, list[int]]]
    remarks: dict[Remark, int]


def label(
    profile: Profile, template: Template, options: Options, messages: list[Message], tools: Tools
) -> Labelled:
    """`template` is the profile's own, or its tracing twin if the messages are stand-ins."""
    script = Script(profile, template, messages, tools)
    unanswered = messages[-1].role != "assistant"
    remarks = Counter(profile.losses(messages, tools))
    if options.history == "joined":
        sheets = lay_out_joined(script)
    else:
        sheets = (len(script.replies) > LONG and lay_out_in_windows(script)) or script.lay_out()
        if unanswered:
            script.extend(sheets, Sheet(script.render(len(messages), prompt=True)))

    texts = []
    for sheet in sheets:
        trained = [reply for reply in sheet.replies if messages[reply.number].trained]
        if trained or (options.prompts and sheet is sheets[-1]):
            texts.append(
                (sheet.text, [at for reply in trained for at in (reply.start, reply.stop)])
            )
        for reply in trained:
            message = messages[reply.number]
            # Dummy replies cannot show these: reasoning written inline, or dropped from history.
            thought = message.content.rpartition("</think>")[0].removeprefix("<think>")
            thought += " " + message.reasoning if options.history == "joined" else ""
            told = any(remark.code == "dropped-reasoning" for remark in remarks)
            if not told and not sheet.says(reply, thought):
                remarks[_LOST_REASONING] = 1
        astray = (messages[reply.number] for reply in trained if reply.astray)
        remarks.update(profile.mismatch(Form.of(reply, tools)) for reply in astray)
    return Labelled(texts, remarks)
