"""Documents in the explorer."""

from collections.abc import Sequence

from tokenloom.chat.explorer import ChatViews
from tokenloom.core.records import Record
from tokenloom.core.rows import Row
from tokenloom.explorer.views.language import LanguageViews
from tokenloom.store.store import Store


class TextViews(LanguageViews):
    probe_inputs = (("Text", "lines"),)
    probe_options = *ChatViews.probe_options, "as_reply", "language"

    def probe_texts(self, store: Store, example: Row, record: Record | None) -> Sequence[str]:
        """Those of the example alone, since its document may be long."""
        special = set(store.tokenizer.special.values())
        return [
            store.tokenizer.decode([n for n in example["input_ids"].tolist() if n not in special])
        ]

    def probe_record(self, store: Store, *typed: str) -> Row:
        return {"text": typed[0]}
