"""Which of a token record's unread keys matter."""

from tokenloom.records.unread import KeyAdvice


class TokenKeyAdvice(KeyAdvice):
    on_weights = "Name it with --columns, as loss_mask or as weights."

    def about_content(self, key: str) -> None:
        """The ids say it all, and any text beside them is for people."""
