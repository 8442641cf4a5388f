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
        self._chosen: Engine | None = None
        self._wanted = repaid_by
        self.obstacle: str | None = None
        """Why there is no fast engine, once one has been asked for."""

    @property
    def current(self) -> Engine:
        if self._chosen is None and self._wanted <= 0:
            try:
                self._chosen = self._load_fast()
            except NoFastEngine as reason:
                self._chosen, self.obstacle = self._reference(), str(reason)
        return self._chosen or self._reference()

    def expect(self, size: float) -> None:
        """Settle the choice for `size` bytes of text, and load that engine."""
        if self._chosen is None:
            self._wanted = 0 if size >= self._wanted else self._wanted
            self._chosen = self.current

    def encode(self, texts: list[str]) -> Ragged:
        if self._chosen is None:
            self._wanted -= sum(map(len, texts))
        return self.current.encode(texts)
