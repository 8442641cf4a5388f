"""Corrections to a tagged data set, kept in a JSON file of their own."""

from __future__ import annotations

import os
from collections.abc import Sequence
from pathlib import Path
from typing import Any, Literal

import msgspec

from tokenloom.core.errors import UsageError
from tokenloom.core.records import hash_of


class Correction(msgspec.Struct, frozen=True, omit_defaults=True):
    """`word` counts from 0 in the sentence at `line`, and `text` is that word. Tags are IOB2."""

    file: str
    line: int
    word: int
    text: str
    old: str
    new: str
    sentence: str = ""
    """The record's hash, by which it is known in a file that was renamed."""
    is_unique: bool = False
    """Whether no other record had that hash, so that it is known at another line too."""
    wording: str = ""
    """A hash of the sentence's words alone, which no correction changes. Release 0.1 had none."""

    @property
    def place(self) -> tuple[str, int, int]:
        return self.file, self.line, self.word

    def is_meant_for(self, words: Sequence[str]) -> bool:
        """Another sentence may have come to its line, and have the same word in the same place."""
        has_word = 0 <= self.word < len(words) and words[self.word] == self.text
        return has_word and self.wording in ("", wording_of(words))


def wording_of(words: Sequence[str]) -> str:
    return f"{hash_of(list(words)):016x}"


class Corrections(msgspec.Struct, kw_only=True):
    format: Literal["tokenloom-corrections"] = "tokenloom-corrections"
    version: Literal[1] = 1
    sources: dict[str, str] = {}
    """Each file of the data set, as the store names it, and where it is."""
    options: dict[str, Any] = {}
    """Those with which the files were read."""
    ignored_types: list[str] = []
    """Those that the run read as O."""
    corrections: list[Correction]
    retired: list[Correction] = []
    """Those that the data has taken in, or has no place for. `convert` passes them over."""
    adopted: list[str] = []
    """The files of release 0.1, each of one run, that have been taken into this one."""

    @classmethod
    def read(cls, path: str | os.PathLike[str]) -> Corrections:
        try:
            return msgspec.json.decode(Path(path).expanduser().read_text("utf-8-sig"), type=cls)
        except (OSError, ValueError, RecursionError, msgspec.DecodeError) as error:
            raise UsageError(f"Cannot read the corrections in {path}: {error}.") from None

    def encode(self) -> bytes:
        return msgspec.json.format(msgspec.json.encode(self), indent=1) + b"\n"
