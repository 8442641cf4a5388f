"""Which of a sentence's unread keys matter."""

from tokenloom.records.unread import KeyAdvice


class TaggingKeyAdvice(KeyAdvice):
    """Another key is nearly always another annotation, or the text over again."""

    def about_labels(self, key: str) -> None:
        return None

    about_content = about_labels
