"""The options of every task that renders conversations."""

import datetime
from collections.abc import Mapping
from typing import Annotated, Any, Literal

from tokenloom.core.errors import UsageError
from tokenloom.core.options import Option, Options


def _a_day(written: Any) -> Any:
    try:
        datetime.datetime.fromisoformat(written)
    except (TypeError, ValueError):
        raise UsageError(f"template_date must be written as 2025-01-31, not {written!r}.") from None
    return written


class SpellingOptions(Options, total=False):
    special_tokens: Annotated[
        Literal["text", "parse"],
        Option("How to encode a special token that is spelled inside a message.", "text"),
    ]


class ChatOptions(SpellingOptions, total=False):
    chat_template: Annotated[
        str | None,
        Option(
            "A Jinja file, one of the tokenizer's named templates, or a built-in one: "
            "plain, chatml, llama2, llama3, mistral, gemma."
        ),
    ]
    template_args: Annotated[
        Mapping[str, Any] | None,
        Option("Variables for the template, as JSON or as pairs.", metavar="NAME=VALUE"),
    ]
    template_date: Annotated[
        str, Option("The day that a template takes for today.", "2025-01-01", tidy=_a_day)
    ]
    history: Annotated[
        Literal["split", "joined"],
        Option("Where a template rewrites history: start a new example, or keep one.", "split"),
    ]
    stop_token: Annotated[str | None, Option("The token that ends a reply. Found by default.")]
    only_last: Annotated[
        Literal["always", "with-tools"] | None,
        Option(
            "Train only the last reply: of every conversation, or of those with tools.",
            in_read="refuse",
        ),
    ]
    prompts: Annotated[
        bool,
        Option(
            "Build for generation: a conversation may end without a reply.", False, in_read="use"
        ),
    ]
