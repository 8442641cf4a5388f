"""The ways in which people write conversations down, one a module.

Those with lists of turns only rewrite a row into OpenAI's shape, and `turns` reads that.
"""

from collections.abc import Callable
from typing import Any

from tokenloom.chat.assembling import TOOL_KEYS, TURN_KEYS
from tokenloom.chat.dialects import (
    alpaca,
    anthropic,
    any_key,
    atif,
    dolly,
    exchanges,
    gemini,
    preference,
    query_response,
    responses,
    turns,
    two_field,
)
from tokenloom.chat.messages import Conversation
from tokenloom.core.records import Dialect
from tokenloom.core.rows import Row
from tokenloom.records.fields import with_key

KEYS = (
    *(*TURN_KEYS, "system", "system_prompt", "only_last", "mask"),
    *TOOL_KEYS,
    *("instruction", "input", "output", "history", "prompt", "completion", "question", "answer"),
    *("query", "response", "context", *responses.KEYS, *gemini.KEYS, *atif.KEYS, *exchanges.KEYS),
    *(*preference.KEYS, "chat_template_kwargs", "documents", "id"),
)
KEYS_ENOUGH_ALONE = *TURN_KEYS, "contents"
_FORMATTED = "prompt", "completion"


def dialects_for(task: str) -> list[Dialect]:
    return [
        Dialect("Anthropic", task, anthropic.matches, turns.parse, 10),
        Dialect("OpenAI", task, with_key("messages"), turns.parse, 10),
        Dialect("mistral-finetune", task, with_key("interactions"), turns.parse, 11),
        Dialect("NeMo SFT", task, turns.is_nemo, turns.parse_nemo, 30),
        Dialect("ShareGPT", task, with_key("conversations"), turns.parse, 31),
        Dialect("Alpaca", task, alpaca.matches, alpaca.parse, 60),
        Dialect("two-field", task, two_field.matches, two_field.parse, 61),
        Dialect("preference", task, preference.is_pair, turns.parse, 62),
        Dialect(
            "OpenAI Responses", task, responses.has_settings, _rewritten(responses.lists_in), 65
        ),
        Dialect("OpenAI Responses", task, responses.matches, _rewritten(responses.lists_in), 92),
        Dialect("Gemini", task, gemini.matches, _rewritten(gemini.lists_in), 94),
        Dialect("ATIF", task, atif.matches, _rewritten(atif.lists_in), 96),
        Dialect("Alpaca", task, with_key("instruction"), alpaca.parse, 100, _needs_no_reply),
        Dialect(
            "two-field", task, with_key("prompt", "question"), two_field.parse, 101, _needs_no_reply
        ),
        Dialect("Dolly", task, dolly.matches, dolly.parse, 110, also_reads=_FORMATTED),
        Dialect(
            "query and response",
            task,
            query_response.matches,
            query_response.parse,
            112,
            also_reads=_FORMATTED,
        ),
        Dialect("ms-swift", task, exchanges.matches, _rewritten(exchanges.lists_in), 114),
        Dialect("message list", task, any_key.matches, _rewritten(any_key.lists_in), 120),
    ]


def _rewritten(lists_in: Callable[[Row], list[str]]) -> Callable[[Row], Conversation]:
    return lambda row: turns.parse_lists(row, lists_in(row))


def _needs_no_reply(row: Row, options: Any) -> bool:
    return bool(options["prompts"]) or len(row) == 1
