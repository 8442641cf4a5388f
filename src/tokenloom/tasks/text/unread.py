"""Which of a document's unread keys matter."""

from tokenloom.core.errors import quote
from tokenloom.records.unread import KeyAdvice


class TextKeyAdvice(KeyAdvice):
    def about(self, key: str) -> str | None:
        if key == "input_ids":
            return "The text is encoded anew. To take 'input_ids' as it is, pass --task tokens."
        return self.about_labels(key) if key == "ents" else super().about(key)

    def about_labels(self, key: str) -> str | None:
        return (
            f"{quote(key)} is not trained: these are plain documents. "
            "To train on a label for each, pass --task classification. "
            "To train on spans of characters, or the tags of words, pass --task tagging."
        )
