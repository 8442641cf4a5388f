"""What is said of a conversation, said of each side."""

from collections.abc import Iterator
from typing import Any

from tokenloom.chat import advice
from tokenloom.chat.unread import ChatKeyAdvice
from tokenloom.core.errors import quote
from tokenloom.tasks.preference.records import Preference


def warnings_for(record: Preference) -> Iterator[tuple[str, str]]:
    return iter(
        dict.fromkeys(each for side in record.sides.values() for each in advice.warnings_for(side))
    )


class PreferenceKeyAdvice(ChatKeyAdvice):
    on_weights = "Every record counts alike."

    def about(self, key: str) -> str | None:
        # As in `score_chosen`, which tells of a side and is no part of it.
        is_about_a_side = key.endswith(("_chosen", "_rejected")) and key.startswith(
            ("score", "rating", "model")
        )
        return None if is_about_a_side else super().about(key)

    def about_labels(self, key: str) -> str:
        return f"{quote(key)} may say which answer is better, and has no effect."

    def is_harmless(self, key: str, value: Any, record: Any) -> bool:
        harmless = super().is_harmless
        return any(harmless(key, value, side) for side in record.sides.values())
