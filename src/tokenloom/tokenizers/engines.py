"""The choice between the reference and a fast engine, which takes seconds to load if large."""

from __future__ import annotations

from collections.abc import Callable

from tokenloom.core.arrays import Ragged
from tokenloom.tokenizers.base import Engine
from tokenloom.tokenizers.fast import NoFastEngine

_SMALL_VOCABULARY = 64_000


def repaying_size(vocabulary_size: int, bytes_a_piece: int) -> int:
    """`bytes_a_piece` repays the loading of one token. A small vocabulary is loaded at once."""
    return vocabulary_size * bytes_a_piece if vocabulary_size > _SMALL_VOCABULARY else 0


class Engines:
    """Encodes by the reference, until the text is enough to repay loading the fast engine.

    Both give the same ids, so the choice shows only in the time taken.
    """

    def __init__(
        self,
        reference: Callable[[], Engine],
        load_fast: Callable[[], Engine],
        repaid_by: int,
    ) -> None:
        """`repaid_by` is the bytes of text from which the fast engine is worth loading."""
        self._reference, self._load_fast = reference, load_fast
        self._fast: Engine | None = None
        self._repaid_by = repaid_by
        self._size, self._is_counting = 0.0, True
        self.obstacle: str | None = None
        """Why there is no fast engine, once one has been asked for."""

    @property
    def current(self) -> Engine:
        if not (self._fast or self.obstacle) and self._size >= self._repaid_by:
            try:
                self._fast = self._load_fast()
            except NoFastEngine as reason:
                self.obstacle = str(reason)
        return self._fast or self._reference()

    def expect(self, size: float) -> None:
        """Load the engine for `size` bytes of text, and keep to it until more is expected."""
        self._size, self._is_counting = size, False
        self.current  # noqa: B018

    def encode(self, texts: list[str]) -> Ragged:
        if self._is_counting and not self._fast:
            self._size += sum(map(len, texts))
        return self.current.encode(texts)
