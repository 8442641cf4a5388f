"""Which of a sentence's unread keys matter."""

from tokenloom.core.errors import quote
from tokenloom.records.unread import KeyAdvice
from tokenloom.tasks.tagging.spans import SECOND_LAYER


class TaggingKeyAdvice(KeyAdvice):
    """Another key is nearly always another annotation, or the text over again."""

    def about(self, key: str) -> str | None:
        if (name := key.removesuffix(SECOND_LAYER)) == key:
            return super().about(key)
        return (
            f"The spans in {quote(name)} are not trained, since another key is read first. "
            f"Choose one, as in --columns spans={name}, or spans={name}.GROUP for a group."
        )

    def about_labels(self, key: str) -> None:
        return None

    about_content = about_labels
