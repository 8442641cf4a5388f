"""Which of a document's unread keys matter."""

from tokenloom.core.errors import quote
from tokenloom.records.unread import KeyAdvice


class TextKeyAdvice(KeyAdvice):
    def about_labels(self, key: str) -> str | None:
        return (
            f"{quote(key)} is not trained: these are plain documents. "
            "To train on a label for each, pass --task classification. "
            "To train on the tags of words, give tokens and ner_tags, and pass --task tagging."
        )
