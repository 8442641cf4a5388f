"""Documents in the explorer."""

from tokenloom.chat.explorer import ChatViews
from tokenloom.core.rows import Row
from tokenloom.explorer.views.language import LanguageViews
from tokenloom.store.store import Store


class TextViews(LanguageViews):
    probe_inputs = (("Text", "lines"),)
    probe_options = *ChatViews.probe_options, "as_reply"

    def probe_record(self, store: Store, *typed: str) -> Row:
        return {"text": typed[0]}
