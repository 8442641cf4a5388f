"""Alpaca: `instruction`, `input` and `output`, with `system` and `history`."""

from tokenloom.chat.assembling import assemble
from tokenloom.chat.messages import Conversation, Message
from tokenloom.core.errors import BadRecord, quote
from tokenloom.core.rows import Row
from tokenloom.records import fields


def matches(row: Row) -> bool:
    return fields.has(row, "instruction") and fields.has(row, "output")


def parse(row: Row) -> Conversation:
    messages = history(row)
    request = filter(None, [fields.text(row, "instruction"), fields.text(row, "input")])
    messages.append(Message("user", "\n".join(request)))
    if fields.has(row, "output"):
        messages.append(Message("assistant", fields.text(row, "output")))
    return assemble(row, messages)


def history(row: Row) -> list[Message]:
    messages = []
    for pair in fields.expect(
        fields.embedded(row.pop("history", None), "'history'") or [], list, "'history'"
    ):
        match pair:
            case [str(question), str(answer)]:
                messages += [Message("user", question), Message("assistant", answer)]
            case _:
                raise BadRecord(
                    "invalid-field", f"'history' lists [question, answer] pairs, not {quote(pair)}"
                )
    return messages
