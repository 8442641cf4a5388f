"""A tokenizer as the files that define it.

Files can be hashed, sent to a worker and kept in a store, so everything else starts from them.
"""

from __future__ import annotations

from collections.abc import Callable, Mapping
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import msgspec
from xxhash import xxh3_128

from tokenloom.core.errors import Finding, UsageError

DEFINITION = "tokenizer.json"
LANGUAGES = "languages.json"
MISTRAL_FILES = ("tekken*.json", "*tokenizer*.model.v*")
_parse = msgspec.json.Decoder(dict[str, Any]).decode


@dataclass(frozen=True)
class TokenizerFiles:
    name: str
    files: Mapping[str, bytes]
    revision: str | None = None
    """The commit, if they came from the hub."""
    remarks: tuple[Finding, ...] = ()

    def json(self, file: str, parse: Callable[[bytes], dict[str, Any]] = _parse) -> dict[str, Any]:
        """One file parsed, and empty if there is none."""
        try:
            return parse(self.files.get(file, b"{}"))
        except msgspec.DecodeError as error:
            raise UsageError(f"{file} of the tokenizer {self.name} is damaged: {error}.") from None

    @property
    def mistral(self) -> str | None:
        """The file that is one of Mistral's own tokenizers."""
        return next(
            (name for name in self.files if any(map(Path(name).match, MISTRAL_FILES))), None
        )

    def part(self, number: int) -> TokenizerFiles:
        """The files of one language's tokenizer, where there are several."""
        prefix = f"languages/{number}/" if number else ""
        own = {
            name.removeprefix(prefix): data
            for name, data in self.files.items()
            if name.startswith(prefix)
        }
        return TokenizerFiles(
            self.name, {n: data for n, data in own.items() if not n.startswith("languages")}
        )

    def digest(self) -> str:
        digest = xxh3_128()
        for file, content in sorted(self.files.items()):
            digest.update(f"{file}:{len(content)}:".encode())
            digest.update(content)
        return digest.hexdigest()

    def write(self, folder: Path) -> None:
        for file, content in self.files.items():
            (folder / file).parent.mkdir(parents=True, exist_ok=True)
            (folder / file).write_bytes(content)


def read_folder(folder: Path, *patterns: str) -> dict[str, bytes]:
    paths = sorted(path for pattern in patterns for path in folder.glob(pattern) if path.is_file())
    return {path.relative_to(folder).as_posix(): path.read_bytes() for path in paths}
