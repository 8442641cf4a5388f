"""What `store[i]` gives: a dict, which a notebook shows in colour."""

from __future__ import annotations

from typing import Any


class StoredExample(dict[str, Any]):
    __slots__ = ("origin",)
    origin: tuple[Any, int]
    """Its store, and its number there."""

    def __reduce__(self) -> tuple[Any, ...]:
        return dict, (dict(self),)

    def _repr_html_(self) -> str | None:
        from tokenloom.display.cards import example_card
        from tokenloom.display.markup import style

        if not hasattr(self, "origin"):  # Other libraries make a new one of the same type.
            return None
        store, number = self.origin
        return str(style() + example_card(store, self, number))
