"""Mistral's own tokenizers, which encode a conversation directly, through mistral-common."""

from __future__ import annotations

import tempfile
from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property
from pathlib import Path
from typing import Any

import numpy as np

from tokenloom.core.arrays import Array, Ragged
from tokenloom.core.errors import UsageError
from tokenloom.core.extras import require
from tokenloom.tokenizers.base import Engine, Tokenizer
from tokenloom.tokenizers.engines import Engines, repaying_size
from tokenloom.tokenizers.files import TokenizerFiles
from tokenloom.tokenizers.mistral_engines import sentencepiece_engine, tekken_engine

_BYTES_A_PIECE = 40


@dataclass(frozen=True)
class _Reference:
    name: str
    tokenizer: Any

    def encode(self, texts: list[str]) -> Ragged:
        encode = self.tokenizer.encode
        return Ragged.from_lists([encode(text, bos=False, eos=False) for text in texts])


class MistralTokenizer(Tokenizer):
    def __init__(self, files: TokenizerFiles) -> None:
        super().__init__(files)
        package = require("mistral_common", "mistral", f"The tokenizer {files.name}")
        from mistral_common.protocol.instruct.validator import ValidationMode
        from mistral_common.tokens.tokenizers import mistral

        with tempfile.TemporaryDirectory() as folder:
            files.write(Path(folder))
            path = Path(folder) / str(files.mistral)
            try:
                self._chat: Any = mistral.MistralTokenizer.from_file(
                    path, ValidationMode.finetuning
                )
            except Exception as error:
                raise UsageError(f"Cannot load the tokenizer {files.name}: {error}") from error
        self._text = self._chat.instruct_tokenizer.tokenizer
        self.version = int(self._text.version.value.removeprefix("v"))
        self.reference = _Reference(f"mistral-common {package.__version__}", self._text)
        repaid_by = repaying_size(self._text.n_words, _BYTES_A_PIECE)
        self._engines = Engines(lambda: self.reference, self._load_fast, repaid_by)

    def _load_fast(self) -> Engine:
        file = str(self.files.mistral)
        load = tekken_engine if file.endswith(".json") else sentencepiece_engine
        return load(self.files.files[file], lambda: self.reference)

    @property
    def engine_name(self) -> str:
        return self._engines.current.name

    def expect(self, size: float) -> None:
        self._engines.expect(size)

    def slowness(self) -> str | None:
        if not (obstacle := self._engines.obstacle):
            return None
        return (
            f"{self.name} runs on {self.engine_name}, since {obstacle}\n"
            "If the model is also published with a tokenizer.json, that may be faster."
        )

    @cached_property
    def holds_reasoning(self) -> bool:
        return self.version >= 13 and "[THINK]" in self.special

    @cached_property
    def unknown_ids(self) -> list[int]:
        """It falls back on bytes."""
        return []

    @cached_property
    def pieces(self) -> list[str]:
        return list(self._text.vocab())

    @cached_property
    def special(self) -> dict[str, int]:
        return {self.pieces[number]: number for number in sorted(self._text.special_ids)}

    @property
    def frame(self) -> tuple[list[int], list[int]]:
        return [self._text.bos_id], []

    def encode(self, texts: list[str]) -> Ragged:
        """Mistral's tokenizers never make a special token out of text."""
        return self._engines.encode(texts)

    encode_literal = encode

    def decode(self, ids: Sequence[int] | Array) -> str:
        text = ""
        run: list[int] = []
        for number in np.asarray(ids).tolist():
            if self._text.is_special(number):
                text, run = text + self._text.decode(run) + self.pieces[number], []
            else:
                run.append(number)
        return text + str(self._text.decode(run))

    def encode_chat(
        self, messages: list[dict[str, Any]], tools: Sequence[dict[str, Any]]
    ) -> list[int]:
        """Encode OpenAI-style messages, which may end in a reply or before one."""
        from mistral_common.protocol.instruct.request import ChatCompletionRequest

        request: Any = ChatCompletionRequest.from_openai(messages, list(tools) or None)
        # The public entry point also validates, by a mode that admits only one kind of ending.
        normalised = self._chat._instruct_request_normalizer.from_chat_completion_request(request)
        return list(self._chat.instruct_tokenizer.encode_instruct(normalised).tokens)
