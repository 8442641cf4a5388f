"""A tokenizer that exists only as Python code in transformers, with no `tokenizer.json`."""

from __future__ import annotations

import tempfile
from collections.abc import Sequence
from functools import cached_property
from itertools import chain, repeat
from pathlib import Path

import numpy as np

from tokenloom.core.arrays import Array, Ragged
from tokenloom.core.errors import UsageError
from tokenloom.core.extras import require
from tokenloom.tokenizers.base import FIRST, SECOND, Tokenizer, pieces_of
from tokenloom.tokenizers.files import TokenizerFiles


class PythonTokenizer(Tokenizer):
    def __init__(self, files: TokenizerFiles) -> None:
        super().__init__(files)
        transformers = require("transformers", "torch", f"The tokenizer {files.name}")
        self._version = transformers.__version__
        with tempfile.TemporaryDirectory() as folder:
            files.write(Path(folder))
            try:
                self._inner = transformers.AutoTokenizer.from_pretrained(
                    folder, trust_remote_code=False
                )
            except Exception as error:
                raise UsageError(f"Cannot load the tokenizer {files.name}: {error}") from error

    @property
    def engine_name(self) -> str:
        return f"transformers {self._version}"

    def slowness(self) -> str:
        return (
            f"{self.name} runs as Python code in transformers, since it has no tokenizer.json\n"
            "If the model is also published with that file, use that one."
        )

    @cached_property
    def pieces(self) -> list[str]:
        return pieces_of(self._inner.get_vocab())

    @cached_property
    def special(self) -> dict[str, int]:
        return dict(zip(self._inner.all_special_tokens, self._inner.all_special_ids, strict=True))

    @cached_property
    def frame(self) -> tuple[list[int], list[int]]:
        framed = self._inner.build_inputs_with_special_tokens([-1])
        return framed[: framed.index(-1)], framed[framed.index(-1) + 1 :]

    @property
    def pair_frame(self) -> list[tuple[int, int]]:
        ids = self._inner.build_inputs_with_special_tokens([FIRST], [SECOND])
        types = self._inner.create_token_type_ids_from_sequences([FIRST], [SECOND])
        return list(zip(ids, chain(types, repeat(0)), strict=False))

    def encode(self, texts: list[str]) -> Ragged:
        rows = [self._inner.encode(text, add_special_tokens=False, verbose=False) for text in texts]
        return Ragged.from_lists(rows)

    def encode_literal(self, texts: list[str]) -> Ragged:
        flags = {"add_special_tokens": False, "split_special_tokens": True, "verbose": False}
        return Ragged.from_lists([self._inner.encode(text, **flags) for text in texts])

    def decode(self, ids: Sequence[int] | Array) -> str:
        return str(self._inner.decode(np.asarray(ids).tolist()))

    def _width(self, piece: str) -> int:
        return super()._width(
            piece.removesuffix("@@").removesuffix("</w>").removeprefix("##") or piece
        )
