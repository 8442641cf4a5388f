"""Which of a document's unread keys matter."""

import re
from typing import Any

from tokenloom.chat.dialects.nearest import GROUP_THEM
from tokenloom.core.errors import quote
from tokenloom.records.unread import KeyAdvice

_OF_MESSAGES = {
    *("role", "speaker", "sender", "turn", "turn_id", "turn_index", "event", "event_type"),
    *("conversation_id", "conv_id", "dialogue_id", "chat_id", "message_tree_id"),
    *("session_id", "sessionid"),
}
_MAY_NAME_SPEAKERS = {"type", "kind", "author", "from"}
_SPEAKER_OR_EVENT = re.compile(
    r"system|user|human|assistant|ai|bot|gpt|model|agent|message|event|(tool|function)\w*", re.I
)


class TextKeyAdvice(KeyAdvice):
    def about(self, key: str) -> str | None:
        if key == "input_ids":
            return "The text is encoded anew. To take 'input_ids' as it is, pass --task tokens."
        if key.casefold() in _OF_MESSAGES or key.casefold() in _MAY_NAME_SPEAKERS:
            doubt = f"By {quote(key)}, each row may be one message or event, and no document."
            return f"{doubt} {GROUP_THEM}"
        return self.about_labels(key) if key == "ents" else super().about(key)

    def is_harmless(self, key: str, value: Any, record: Any) -> bool:
        if key.casefold() not in _MAY_NAME_SPEAKERS:
            return False
        return not (isinstance(value, str) and _SPEAKER_OR_EVENT.fullmatch(value))

    def about_labels(self, key: str) -> str | None:
        return (
            f"{quote(key)} is not trained: these are plain documents. "
            "To train on a label for each, pass --task classification. "
            "To train on spans of characters, or the tags of words, pass --task tagging."
        )
