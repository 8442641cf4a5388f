"""A tokenizer for each language, with their vocabularies laid end to end.

An id is its own plus the sizes of the vocabularies before. The template and the special tokens are
the first one's, whose files lie at the top, with the others' under `languages/`.
"""

from __future__ import annotations

from bisect import bisect_right
from collections.abc import Callable, Sequence
from functools import cached_property
from itertools import accumulate, groupby

import numpy as np
import pyarrow as pa

from tokenloom.core.arrays import Array, Ragged
from tokenloom.core.errors import UsageError
from tokenloom.tokenizers.base import Tokenizer
from tokenloom.tokenizers.files import LANGUAGES, TokenizerFiles


class JoinedTokenizer(Tokenizer):
    def __init__(self, files: TokenizerFiles, load: Callable[[TokenizerFiles], Tokenizer]) -> None:
        super().__init__(files)
        self.languages = files.json(LANGUAGES)["languages"]
        self._parts = [load(files.part(number)) for number in range(len(self.languages))]
        self._firsts = list(accumulate((len(part.pieces) for part in self._parts), initial=0))

    @property
    def main(self) -> Tokenizer:
        return self._parts[0]

    @property
    def engine_name(self) -> str:
        return ", ".join(dict.fromkeys(part.engine_name for part in self._parts))

    def expect(self, size: float) -> None:
        for part in self._parts:
            part.expect(size)

    def slowness(self) -> str | None:
        return next(filter(None, (part.slowness() for part in self._parts)), None)

    @cached_property
    def pieces(self) -> list[str]:
        return [piece for part in self._parts for piece in part.pieces]

    @cached_property
    def surfaces(self) -> pa.LargeBinaryArray:
        return pa.concat_arrays([part.surfaces for part in self._parts])

    @cached_property
    def special(self) -> dict[str, int]:
        return self.main.special

    @cached_property
    def frame(self) -> tuple[list[int], list[int]]:
        return self.main.frame

    @cached_property
    def unknown_ids(self) -> list[int]:
        parts = zip(self._parts, self._firsts, strict=False)
        return [first + own for part, first in parts for own in part.unknown_ids]

    def encode(self, texts: list[str]) -> Ragged:
        return self.main.encode(texts)

    def encode_in(self, language: str | None, texts: list[str], *, literal: bool) -> Ragged:
        if language not in self.languages:
            raise UsageError(
                f"There are tokenizers for {', '.join(self.languages)}, and the text's language is "
                f"{language or 'not given'}. Pass --language, or --source-lang and --target-lang."
            )
        number = self.languages.index(language)
        # Another vocabulary's special tokens would mean nothing to the model.
        ids = self._parts[number].encode_in(language, texts, literal=literal or number > 0)
        return Ragged(ids.values + np.uint32(self._firsts[number]), ids.offsets)

    def decode(self, ids: Sequence[int] | Array) -> str:
        runs = groupby(
            np.asarray(ids).tolist(), lambda token: bisect_right(self._firsts, token) - 1
        )
        return "".join(
            self._parts[n].decode([token - self._firsts[n] for token in run]) for n, run in runs
        )
