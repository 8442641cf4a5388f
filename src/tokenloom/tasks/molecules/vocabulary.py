"""A vocabulary of SMILES tokens, one a line, as DeepChem and Llamol ship it."""

from __future__ import annotations

from collections.abc import Iterable, Sequence
from functools import cached_property
from pathlib import Path

import msgspec
import numpy as np
import pyarrow as pa

from tokenloom.core.arrays import Array, Ragged, look_up
from tokenloom.core.errors import UsageError, quote
from tokenloom.tasks.molecules.smiles import COMMON, Lexed, fault_in, lex
from tokenloom.tokenizers.base import Tokenizer
from tokenloom.tokenizers.files import TokenizerFiles, read_folder

SMILES_VOCABULARY = "vocab.txt"
_SPECIAL = "[PAD]", "[UNK]", "[CLS]", "[SEP]"


def vocabulary_files(name: str) -> dict[str, bytes]:
    """A file of SMILES tokens, or a store's own, with what the store keeps beside it."""
    path = Path(name).expanduser()
    try:
        if not path.is_dir():
            return {SMILES_VOCABULARY: path.read_bytes()}
        manifest = msgspec.json.decode((path / "manifest.json").read_bytes())
        files = read_folder(path / manifest["tokenizer"]["folder"], "*")
        if SMILES_VOCABULARY in files:
            return files
    except (OSError, ValueError, LookupError, TypeError, msgspec.DecodeError):
        pass
    raise UsageError(f"{path} is neither a file of SMILES tokens nor a store that has one.")


def learnt(tokens: Iterable[str]) -> SmilesTokenizer:
    """The common tokens have the same ids in every learnt vocabulary. The rest follow, sorted."""
    pieces = dict.fromkeys([*_SPECIAL, *COMMON, *sorted(tokens)])
    lines = "".join(f"{piece}\n" for piece in pieces)
    return SmilesTokenizer(TokenizerFiles("smiles", {SMILES_VOCABULARY: lines.encode()}))


class SmilesTokenizer(Tokenizer):
    def __init__(self, files: TokenizerFiles) -> None:
        super().__init__(files)
        text = files.files[SMILES_VOCABULARY].decode("utf-8-sig", "replace")
        self._pieces = [line.strip() for line in text.rstrip().split("\n")]
        self._ids = {piece: number for number, piece in enumerate(self._pieces)}
        if missing := [token for token in _SPECIAL if token not in self._ids]:
            raise UsageError(
                f"The vocabulary {self.name} lacks {', '.join(missing)}. It must be a UTF-8 file "
                f"of one token a line, with {', '.join(_SPECIAL)} among them."
            )

    @property
    def engine_name(self) -> str:
        return "SMILES lexer"

    @property
    def pieces(self) -> list[str]:
        return self._pieces

    @cached_property
    def special(self) -> dict[str, int]:
        return {token: self._ids[token] for token in _SPECIAL}

    @property
    def frame(self) -> tuple[list[int], list[int]]:
        return [self._ids["[CLS]"]], [self._ids["[SEP]"]]

    def encode(self, texts: list[str]) -> Ragged:
        ids = self.number(lex(pa.array(texts, pa.string())))
        for row in np.flatnonzero(ids.lengths == 0):
            if texts[row]:
                raise UsageError(f"{quote(texts[row])} is not SMILES: {fault_in(texts[row])}")
        return ids

    def ids_of(self, tokens: Iterable[str]) -> list[int]:
        """A bracket atom that is spelled like a special token is unknown."""
        unknown = self.unknown_id
        return [unknown if token in _SPECIAL else self._ids.get(token, unknown) for token in tokens]

    def number(self, lexed: Lexed) -> Ragged:
        table = np.array(self.ids_of(lexed.tokens), np.min_scalar_type(len(self._pieces) - 1))
        return Ragged(look_up(table, lexed.codes.values), lexed.codes.offsets)

    def decode(self, ids: Sequence[int] | Array) -> str:
        return "".join(self._pieces[number] for number in ids)
