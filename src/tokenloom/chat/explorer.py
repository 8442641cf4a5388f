"""Conversations in the explorer."""

from collections.abc import Sequence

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
    )

    def probe_record(self, store: Store, *typed: str) -> Row:
        return {"prompt": typed[0], "completion": typed[1]}
