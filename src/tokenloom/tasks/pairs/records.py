"""Translation pairs, as the reader of aligned files gives them."""

from typing import Any

from tokenloom.chat.messages import Conversation, Message
from tokenloom.chat.writing import conversation_row
from tokenloom.core.errors import BadRecord
from tokenloom.core.records import Record
from tokenloom.core.rows import Row
from tokenloom.records import fields


class Pair(Record):
    """A text and its translation. A `question` goes before the text."""

    source: str
    target: str
    question: str = ""

    @property
    def asked(self) -> str:
        return f"{self.question} {self.source}" if self.question else self.source

    def content(self) -> Any:
        return self.source, self.target

    def questions(self) -> list[str]:
        return [self.source]

    def passages(self) -> list[str]:
        return [self.source, self.target]

    def setting(self) -> str:
        return self.question


def matches(row: Row) -> bool:
    return fields.has(row, "source_text") and fields.has(row, "target_text")


def parse(row: Row) -> Pair:
    source, target = (fields.text(row, key).strip() for key in ("source_text", "target_text"))
    if not (source and target):
        raise BadRecord("empty-text", f"the pair's {'target' if source else 'source'} is empty")
    return Pair(source, target, fields.text(row, "question"))


def as_row(pair: Pair, dialect: str) -> Row:
    messages = [Message("user", pair.asked), Message("assistant", pair.target)]
    return conversation_row(Conversation(messages), dialect)
