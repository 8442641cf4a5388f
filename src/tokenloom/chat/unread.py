"""Which of a conversation's unread keys matter."""

from __future__ import annotations

import re
from typing import Any

from tokenloom.chat.messages import Conversation
from tokenloom.core.errors import BadRecord, quote
from tokenloom.records.unread import KeyAdvice, is_media, words_of_key

_PLACEHOLDER = re.compile(r"<(image|audio|sound|video)>")
_TEMPLATE_MARKS = re.compile(r"###|<\||\[INST\]|<start_of_turn>")
_BACKGROUND = {"context", "passage", "document", "article", "hint", "instruction"}
_SETTINGS = {"parallel_tool_calls", "candidates[].finishMessage"}
_SETTINGS_AS_OBJECTS = {"text", "reasoning", "thinking"}
_HISTORY_ELSEWHERE = {"previous_response_id", "cachedContent", "config.cached_content"}
# Where vendors say why a reply ended.
_ENDINGS = {"candidates[].finishReason", "candidates[].finish_reason", "incomplete_details"}
_IDS = {"input_ids", "completion_ids", "response_ids"}


class ChatKeyAdvice(KeyAdvice):
    on_weights = 'Replies alone are trained, each by its own "weight".'

    def about(self, key: str) -> str | None:
        if key in _IDS:
            return f"The text is encoded anew. To take {quote(key)} as it is, pass --task tokens."
        if key in _HISTORY_ELSEWHERE:
            return f"{quote(key)} points to earlier turns that the file lacks. Add them to it."
        if key in _ENDINGS:
            return f"{quote(key)} says that a reply was cut short. It would teach stopping there."
        return None if key in _SETTINGS else super().about(key)

    def on_reading(self, key: str) -> str:
        if (word := words_of_key(key)[-1]) in _BACKGROUND:
            return (
                f"To put it in the prompt, pass --prompt-format '{{{key}}}\\n\\n{{question}}' with "
                f"your own keys. To make it the system prompt, pass --columns system={key}."
            )
        if word in ("choices", "options"):
            return (
                f"To list it in the prompt, pass --prompt-format '{{question}}\\n{{{key}}}' with "
                "your own keys."
            )
        return "To read it, pass --columns, --prompt-format or --reply-format."

    def is_harmless(self, key: str, value: Any, record: Conversation) -> bool:
        if key in _ENDINGS:
            return bool(value == "STOP")
        if key in _SETTINGS_AS_OBJECTS and isinstance(value, dict):
            return True
        if not is_media(words := words_of_key(key)):
            return _is_copy(key, value, record)
        if not value or value == "[]":
            return True
        # A key such as `image_url` may be mere metadata, unless a message refers to it.
        if len(words) == 1 or any(_PLACEHOLDER.search(each.content) for each in record.messages):
            raise BadRecord(
                "unsupported-media",
                f"the conversation has {quote(key)}, and a chat store holds only text",
                "The model would be trained to answer without it.",
                "For audio, pass --task speech. If it is only metadata, rename the key.",
            )
        return False


def _is_copy(key: str, value: object, record: Conversation) -> bool:
    """Data sets often repeat the first question as `prompt`, or all of it, rendered, as `text`."""
    if not isinstance(value, str):
        return False
    if key == "text" and _TEMPLATE_MARKS.search(value):
        return all(part in value for each in record.messages for part in each.content.split("\n"))
    return any(value in (each.content, each.reasoning) for each in record.messages)
