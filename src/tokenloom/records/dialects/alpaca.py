"""Alpaca: `instruction`, `input` and `output`, with `system` and `history`."""

from tokenloom.errors import BadRecord, quote
from tokenloom.reading.rows import Row
from tokenloom.records import fields
from tokenloom.records.conversation import assemble
from tokenloom.records.types import Conversation, Message


def matches(row: Row) -> bool:
    return fields.has(row, "instruction") and fields.has(row, "output")


def parse(row: Row) -> Conversation:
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
    request = filter(None, [fields.text(row, "instruction"), fields.text(row, "input")])
    messages.append(Message("user", "\n".join(request)))
    if fields.has(row, "output"):
        messages.append(Message("assistant", fields.text(row, "output")))
    return assemble(row, messages)
