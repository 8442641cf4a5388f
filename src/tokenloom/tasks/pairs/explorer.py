"""Translation pairs in the explorer."""

from tokenloom.chat.explorer import ChatViews
from tokenloom.core.rows import Row
from tokenloom.store.store import Store


class PairsViews(ChatViews):
    probe_inputs = ("Source", "lines"), ("Target", "lines")
    probe_options = *ChatViews.probe_options, "layout", "source_lang", "target_lang"

    def probe_record(self, store: Store, *typed: str) -> Row:
        return {"source_text": typed[0], "target_text": typed[1]}
