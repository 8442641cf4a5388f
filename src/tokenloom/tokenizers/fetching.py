"""A tokenizer's files, whether it came as a name, a path or an object."""

from __future__ import annotations

import os
import re
import tempfile
from collections.abc import Mapping
from pathlib import Path
from typing import Any

import msgspec

from tokenloom.core import registry
from tokenloom.core.errors import Finding, UsageError, quote
from tokenloom.core.extras import require
from tokenloom.tokenizers.files import (
    DEFINITION,
    LANGUAGES,
    MISTRAL_FILES,
    TokenizerFiles,
    read_folder,
)

_STOPS = "generation_config.json"
_SETTINGS = (
    "tokenizer_config.json",
    "special_tokens_map.json",
    _STOPS,
    "config.json",
    "chat_template.jinja",
    "chat_template.json",
    "additional_chat_templates/*.jinja",
)
_MISTRAL_NAMES = {
    "v1": "tokenizer.model.v1",
    "v2": "*.model.v2",
    "v3": "*.model.v3",
    "v7": "*.model.v7",
    "tekken": "tekken_240718.json",
}
_RANK_FILES = "tokenizer.model", "original/tokenizer.model", "*tiktoken*"
# A token in base 64, and its rank.
_RANKS = re.compile(rb"([A-Za-z0-9+/]+=* \d+\r?\n){2}")


def fetch(tokenizer: object) -> TokenizerFiles:
    """The files of a hub name, a folder, a tokenizer file, `mistral:VERSION` or an object."""
    if isinstance(tokenizer, TokenizerFiles):
        return tokenizer
    if isinstance(tokenizer, Mapping) and tokenizer:
        parts = list(map(fetch, tokenizer.values()))
        files = {LANGUAGES: msgspec.json.encode({"languages": list(tokenizer)}), **parts[0].files}
        files |= {
            f"languages/{n}/{name}": data
            for n, part in enumerate(parts)
            if n
            for name, data in part.files.items()
        }
        name = ", ".join(f"{k}={part.name}" for k, part in zip(tokenizer, parts, strict=True))
        return TokenizerFiles(name, files, parts[0].revision, parts[0].remarks)
    if not isinstance(tokenizer, str | os.PathLike):
        return _from_object(tokenizer)
    name = os.fspath(tokenizer)
    path = Path(name).expanduser()
    if path.is_dir():
        return _from_folder(name, path, name_or_path=str(path))
    if path.is_file():
        return TokenizerFiles(name, _from_file(path))
    prefix, colon, rest = name.partition(":")
    for kind in (kind for spec in registry.specs().values() for kind in spec.tokenizers):
        if colon and prefix == kind.prefix:
            return TokenizerFiles(name, kind.fetch(rest))
    if name.startswith("mistral:"):
        return TokenizerFiles(name, _from_mistral_name(name.removeprefix("mistral:")))
    return _from_hub(name)


def _from_file(path: Path) -> dict[str, bytes]:
    if any(map(path.match, MISTRAL_FILES)):
        return {path.name: path.read_bytes()}
    _refuse_ranks(path, content := path.read_bytes())
    # Under any other name, the settings beside it may well be another tokenizer's.
    settings = read_folder(path.parent, *_SETTINGS) if path.name == DEFINITION else {}
    return {**settings, DEFINITION: content}


def _refuse_ranks(path: Path, content: bytes) -> None:
    if _RANKS.match(content):
        raise UsageError(
            f"{path} is a file of tiktoken ranks, which has no split pattern or special tokens.\n"
            f"Use the model's {DEFINITION} if it has one. Or take those two from its code, and "
            "convert it:\n"
            "  from transformers.convert_slow_tokenizer import TikTokenConverter\n"
            f"  TikTokenConverter({str(path)!r}, pattern=PATTERN, extra_special_tokens=TOKENS)"
            f".converted().save({DEFINITION!r})\n"
            "Keep that beside its tokenizer_config.json, and pass their folder."
        )


def _from_folder(
    name: str, folder: Path, name_or_path: str, revision: str | None = None
) -> TokenizerFiles:
    files = read_folder(folder, DEFINITION, *_SETTINGS)
    if DEFINITION in files:
        return TokenizerFiles(name, files)
    if mistral := read_folder(folder, *MISTRAL_FILES):
        return TokenizerFiles(name, dict([mistral.popitem()]))
    try:
        return _through_transformers(name, files, name_or_path, revision)
    except UsageError:
        for file, content in read_folder(folder, *_RANK_FILES).items():
            _refuse_ranks(folder / file, content)
        raise


def _through_transformers(
    name: str, files: dict[str, bytes], name_or_path: str, revision: str | None
) -> TokenizerFiles:
    if not files:
        raise UsageError(f"There is no tokenizer in {name}: it has no {DEFINITION} and no config.")
    transformers = require("transformers", "torch", f"{name} has no {DEFINITION}, so loading it")
    try:
        loaded = transformers.AutoTokenizer.from_pretrained(
            name_or_path, revision=revision, trust_remote_code=False
        )
    except Exception as error:
        raise UsageError(f"transformers cannot load the tokenizer {name}: {error}") from error
    return TokenizerFiles(name, {**files, **_from_object(loaded).files})


def _from_hub(name: str) -> TokenizerFiles:
    from tokenloom.tokenizers import hub

    folder = hub.download(name, [DEFINITION, *_SETTINGS, *MISTRAL_FILES, "tiktoken.model"])
    model = name.partition("@")[0]
    found = _from_folder(name, folder, model, revision=folder.name)
    remarks = []
    if not (_STOPS in found.files or found.mistral or hub.is_known_absent(name, folder, _STOPS)):
        message = (
            f"the hub cannot be reached, and the cache has no {_STOPS}\n"
            "That file can name more stop tokens, so replies may be labelled to the wrong one.\n"
            f"Build once online, or put it in the cache: hf download {model} {_STOPS}"
        )
        remarks.append(Finding("warning", "incomplete-tokenizer", name, None, message))
    return TokenizerFiles(name, found.files, folder.name, tuple(remarks))


def _from_mistral_name(version: str) -> dict[str, bytes]:
    if version not in _MISTRAL_NAMES:
        names = ", ".join(f"mistral:{known}" for known in _MISTRAL_NAMES)
        raise UsageError(f"Unknown tokenizer mistral:{version}. Choose from: {names}.")
    package = require("mistral_common", "mistral", f"mistral:{version}")
    return read_folder(Path(package.__path__[0]) / "data", _MISTRAL_NAMES[version])


def _from_object(tokenizer: Any) -> TokenizerFiles:
    name = getattr(tokenizer, "name_or_path", "") or type(tokenizer).__name__
    if type(tokenizer).__module__.startswith("mistral_common."):
        return fetch(tokenizer.instruct_tokenizer.tokenizer.file_path)
    if hasattr(tokenizer, "save_pretrained"):
        with tempfile.TemporaryDirectory() as folder:
            tokenizer.save_pretrained(folder)
            return TokenizerFiles(name, read_folder(Path(folder), "**/*"))
    from tokenloom.tokenizers.library import definition_of

    if (definition := definition_of(tokenizer)) is None:
        raise UsageError(
            "A tokenizer is a hub name, a folder, a file, or an object of `tokenizers`, "
            f"`transformers` or `mistral_common`, not {quote(tokenizer)}."
        )
    return TokenizerFiles(name, {DEFINITION: definition})
