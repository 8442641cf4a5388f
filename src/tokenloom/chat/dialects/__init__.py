"""The ways in which people write conversations down, one a module."""

from typing import Any

from tokenloom.chat.dialects import alpaca, preference, turns, two_field
from tokenloom.core.records import Dialect
from tokenloom.core.rows import Row
from tokenloom.records.fields import with_key

KEYS = (
    *("messages", "interactions", "conversations", "system", "system_prompt", "only_last", "mask"),
    *("tools", "available_tools", "functions", "function_description"),
    *("instruction", "input", "output", "history", "prompt", "completion", "question", "answer"),
    *(*preference.KEYS, "chat_template_kwargs", "documents", "id"),
)
KEYS_ENOUGH_ALONE = "messages", "conversations", "interactions"


def dialects_for(task: str) -> list[Dialect]:
    return [
        Dialect("OpenAI", task, with_key("messages"), turns.parse, 10),
        Dialect("mistral-finetune", task, with_key("interactions"), turns.parse, 11),
        Dialect("NeMo SFT", task, turns.is_nemo, turns.parse_nemo, 30),
        Dialect("ShareGPT", task, with_key("conversations"), turns.parse, 31),
        Dialect("Alpaca", task, alpaca.matches, alpaca.parse, 60),
        Dialect("two-field", task, two_field.matches, two_field.parse, 61),
        Dialect("preference", task, preference.is_pair, turns.parse, 62),
        Dialect("Alpaca", task, with_key("instruction"), alpaca.parse, 100, _needs_no_reply),
        Dialect(
            "two-field", task, with_key("prompt", "question"), two_field.parse, 101, _needs_no_reply
        ),
    ]


def _needs_no_reply(row: Row, options: Any) -> bool:
    return bool(options["prompts"]) or len(row) == 1
