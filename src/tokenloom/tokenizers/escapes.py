"""Special tokens spelled inside a message, encoded as the ordinary text that they are.

Before rendering, each such spelling is swapped for an escape that no template alters. Afterwards
the template's own special tokens are renamed and the escapes swapped back, and a twin of the
tokenizer that knows only the new names encodes the whole text at once.
"""

import re
from itertools import accumulate, pairwise
from typing import Any, TypeVar

import msgspec

from tokenloom.tokenizers.base import Tokenizer
from tokenloom.tokenizers.nonces import nonce

T = TypeVar("T")

_ESCAPE = nonce() + "{}z"
_ESCAPES = re.compile(_ESCAPE.format(r"(\d+)"))


class Escapes:
    def __init__(self, tokenizer: Tokenizer) -> None:
        self._tokenizer = tokenizer

    def hide(self, value: T) -> T:
        """A copy of a text, or of any structure of texts, with escapes for special tokens."""
        hidden: Any = value
        if isinstance(value, str):
            special = self._tokenizer.special
            hidden = self._tokenizer.special_pattern.sub(
                lambda m: _ESCAPE.format(special[m[0]]), value
            )
        elif isinstance(value, list | tuple):
            hidden = type(value)(map(self.hide, value))
        elif isinstance(value, dict):
            hidden = {self.hide(key): self.hide(item) for key, item in value.items()}
        elif isinstance(value, msgspec.Struct):
            hidden = type(value)(*map(self.hide, msgspec.structs.astuple(value)))
        return hidden  # type: ignore[no-any-return]

    def first_in(self, text: str) -> str | None:
        """The special token that the text's first escape stands for."""
        found = _ESCAPES.search(text)
        return self._tokenizer.pieces[int(found[1])] if found else None

    def restore(self, text: str, positions: list[int]) -> tuple[str, list[int]]:
        """The text for the tokenizer's `literal_twin`, and the same positions in it."""
        pattern, pieces = self._tokenizer.special_pattern, self._tokenizer.pieces
        tokens = [match.span() for found in (pattern, _ESCAPES) for match in found.finditer(text)]
        inside = {place: start for start, stop in tokens for place in range(start, stop)}
        cuts = [0, *(inside.get(position, position) for position in positions), len(text)]
        parts = [
            pattern.sub(lambda m: self._tokenizer.renamings[m[0]], text[a:b])
            for a, b in pairwise(cuts)
        ]
        parts = [_ESCAPES.sub(lambda m: pieces[int(m[1])], part) for part in parts]
        return "".join(parts), list(accumulate(map(len, parts[:-1])))
