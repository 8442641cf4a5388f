"""One conversation under one template, the plain way: render, then apply the rule."""

from __future__ import annotations

from collections import Counter
from typing import NamedTuple

from tokenloom.chat.messages import Message
from tokenloom.chat.options import ChatOptions
from tokenloom.chat.replies.joined import lay_out_joined
from tokenloom.chat.replies.layout import ConversationRenderer, RenderedExample
from tokenloom.chat.replies.profile import Form, Profile, Remark
from tokenloom.chat.replies.windows import LONG, lay_out_in_windows
from tokenloom.chat.templates.template import Template, Tools

_LOST_REASONING = Remark(
    "dropped-reasoning",
    "the chat template leaves out a reply's reasoning\n"
    "The model will not see it. Use another template, or leave out --history joined.",
)


class Labelled(NamedTuple):
    """A conversation's examples as texts, each with the `[start, stop, …]` of what is trained."""

    texts: list[tuple[str, list[int]]]
    remarks: dict[Remark, int]
    replies: list[list[int]]
    """For each text, the numbers of the messages that are trained."""


def label(
    profile: Profile,
    template: Template,
    options: ChatOptions,
    messages: list[Message],
    tools: Tools,
) -> Labelled:
    """`template` is the profile's own, or its tracing twin if the messages are stand-ins."""
    renderer = ConversationRenderer(profile, template, messages, tools)
    unanswered = messages[-1].role != "assistant"
    remarks = Counter(profile.losses(messages, tools))
    if options["history"] == "joined":
        examples = lay_out_joined(renderer)
    else:
        examples = (
            len(renderer.replies) > LONG and lay_out_in_windows(renderer)
        ) or renderer.lay_out()
        if unanswered:
            renderer.extend(examples, RenderedExample(renderer.render(len(messages), prompt=True)))

    texts, numbers = [], []
    for example in examples:
        trained = [reply for reply in example.replies if messages[reply.number].trained]
        if trained or (options["prompts"] and example is examples[-1]):
            texts.append(
                (example.text, [at for reply in trained for at in (reply.start, reply.stop)])
            )
            numbers.append([reply.number for reply in trained])
        for reply in trained:
            message = messages[reply.number]
            # Dummy replies cannot show these: reasoning written inline, or dropped from history.
            thought = message.content.rpartition("</think>")[0].removeprefix("<think>")
            thought += " " + message.reasoning if options["history"] == "joined" else ""
            told = any(remark.code == "dropped-reasoning" for remark in remarks)
            if not told and not example.says(reply, thought):
                remarks[_LOST_REASONING] = 1
        prompt_mismatch = (messages[reply.number] for reply in trained if reply.prompt_mismatch)
        remarks.update(profile.mismatch(Form.of(reply, tools)) for reply in prompt_mismatch)
    return Labelled(texts, remarks, numbers)
