"""Chat, for SFT: a conversation through the model's template, with loss on its replies."""

from typing import Annotated, Literal

from tokenloom.chat import dialects
from tokenloom.chat.advice import warnings_for
from tokenloom.chat.dialects.plain import plain_chat
from tokenloom.chat.dialects.preference import choose_reply
from tokenloom.chat.tool_options import ToolOptions, mending
from tokenloom.chat.writing import conversation_row, writers
from tokenloom.core.options import Option
from tokenloom.core.spec import Lazy, TaskSpec


class ConversationOptions(ToolOptions, total=False):
    reply: Annotated[
        Literal["chosen"] | None, Option("Train on preference data's good answers.", stage="read")
    ]


SPEC = TaskSpec(
    name="chat",
    encoder=Lazy("tokenloom.chat.choosing:chat_encoder"),
    prompting=Lazy("tokenloom.chat.prompting:prompting_of"),
    options=ConversationOptions,
    evaluation_options={"reply": "chosen", "prompts": True},
    dialects=dialects.dialects_for("chat"),
    keys=dialects.KEYS,
    keys_enough_alone=dialects.KEYS_ENOUGH_ALONE,
    prepare_row=lambda row, options: choose_reply(row, options["reply"]),
    mending=mending,
    way_in=Lazy("tokenloom.chat.dialects.nearest:way_in"),
    shortcuts={"json": plain_chat},
    key_advice=Lazy("tokenloom.chat.unread:ChatKeyAdvice"),
    inspect=warnings_for,
    writers=writers(conversation_row),
    words_in="records",
    turn_opening=Lazy("tokenloom.chat.prompting:turn_opening"),
    explorer=Lazy("tokenloom.chat.explorer:ChatViews"),
)
