"""Conversations in the explorer."""

from collections.abc import Sequence

from tokenloom.chat.messages import Conversation
from tokenloom.core.errors import UsageError
from tokenloom.core.records import Record
from tokenloom.core.rows import Row
from tokenloom.explorer.views.language import LanguageViews
from tokenloom.store.store import Store


class ChatViews(LanguageViews):
    probe_inputs: Sequence[tuple[str, str]] = ("User", "lines"), ("Reply", "lines")
    probe_options: Sequence[str] = (
        "max_length",
        "template_args",
        "template_date",
        "history",
        "stop_token",
        "special_tokens",
    )

    def probe_texts(self, store: Store, example: Row, record: Record | None) -> Sequence[str]:
        """A conversation's last exchange."""
        if isinstance(record, Conversation):
            return last_said(record, "user"), last_said(record, "assistant")
        return super().probe_texts(store, example, record)

    def probe_record(self, store: Store, *typed: str) -> Row:
        if not typed[1].strip():
            raise UsageError("Type a reply too. The probe gives the model's loss on it.")
        return {"prompt": typed[0], "completion": typed[1]}


def last_said(conversation: Conversation, role: str) -> str:
    said = (each.content for each in reversed(conversation.messages) if each.role == role)
    return next(filter(None, said), "")
