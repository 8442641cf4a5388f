"""The `tokenizers` library, which is the reference. Only this module knows 0.23 from 1.x."""

from typing import Any

import numpy as np
import tokenizers

from tokenloom.core.arrays import Ragged

_COMPILES = hasattr(tokenizers.Tokenizer, "compile")
IS_FAST = _COMPILES
"""1.x is nearly as fast as fastokens, and 0.23 takes fifty times as long."""


class LibraryEngine:
    name = f"tokenizers {tokenizers.__version__}"

    def __init__(self, definition: bytes) -> None:
        tokenizer: Any = tokenizers.Tokenizer.from_str(definition.decode())
        if _COMPILES:
            tokenizer.padding = tokenizer.truncation = None
            tokenizer = tokenizer.compile()
        else:
            tokenizer.no_padding()
            tokenizer.no_truncation()
        self._tokenizer = tokenizer

    def encode(self, texts: list[str], *, framed: bool = False) -> Ragged:
        """`framed` adds the tokens that the tokenizer puts around a text, such as BOS."""
        if _COMPILES:
            encodings = self._tokenizer.encode_batch(texts, add_special_tokens=framed)
            ids = Ragged.from_arrays([np.from_dlpack(each.ids_dlpack) for each in encodings])
            return Ragged(ids.values.astype(np.uint32), ids.offsets)
        encodings = self._tokenizer.encode_batch_fast(texts, add_special_tokens=framed)
        return Ragged.from_lists([each.ids for each in encodings])

    def decode(self, ids: list[int]) -> str:
        return str(self._tokenizer.decode(ids, skip_special_tokens=False))

    def vocabulary(self) -> dict[str, int]:
        return dict(self._tokenizer.get_vocab())


def definition_of(tokenizer: Any) -> bytes | None:
    """The `tokenizer.json` of one of the library's objects."""
    if type(tokenizer).__name__ == "CompiledTokenizer":
        return bytes(tokenizer.__reduce__()[1][0])
    return str(tokenizer.to_str()).encode() if hasattr(tokenizer, "to_str") else None
