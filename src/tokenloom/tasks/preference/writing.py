"""Preference records as TRL has them, with the prompt stated."""

from itertools import takewhile
from operator import eq
from typing import Any

from tokenloom.chat.messages import Conversation, Message
from tokenloom.chat.writing import keys_beside_messages, openai_message
from tokenloom.core.rows import Row
from tokenloom.tasks.preference.records import Preference


def trl_row(record: Preference) -> Row:
    sides = list(record.sides.values())
    # Sides may part at a user's turn, and so within the prompt.
    shared = sum(takewhile(bool, map(eq, sides[0].messages[: record.prompt], sides[-1].messages)))
    first, row = sides[0], {}
    if shared:
        row["prompt"] = _written(first, first.messages[:shared], weights=False)
    answers = [_written(side, side.messages[shared:], weights=True) for side in sides]
    if len(sides) == 1:
        row |= {
            "prompt": row.get("prompt", []),
            "completion": answers[0],
            "label": record.chosen is not None,
        }
    else:
        row |= {"chosen": answers[0], "rejected": answers[1]}
    return (
        row
        | ({} if record.margin is None else {"margin": record.margin})
        | keys_beside_messages(first)
    )


def _written(side: Conversation, messages: list[Message], *, weights: bool) -> Any:
    if side.two_field and len(side.messages) == 2:  # Plain strings stay so.
        return messages[0].content
    turns = [openai_message(message, weights=weights) for message in messages]
    # TRL hands messages straight to the template, which wants content, and arguments as objects.
    for turn, message in zip(turns, messages, strict=True):
        turn["content"] = message.content
        for written, call in zip(turn.get("tool_calls", ()), message.tool_calls, strict=True):
            written["function"]["arguments"] = call.arguments
    return turns
