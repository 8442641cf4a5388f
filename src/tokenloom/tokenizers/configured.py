"""What the files beside a `tokenizer.json` add to it, read as transformers reads them."""

from __future__ import annotations

from collections.abc import Iterator
from typing import Any

from tokenloom.tokenizers.files import TokenizerFiles
from tokenloom.tokenizers.spaces import PREPENDING, REPLACING

_FLAGS = "single_word", "lstrip", "rstrip", "normalized", "special"
ROLES = "bos", "eos", "unk", "sep", "pad", "cls", "mask"
_ROLE_KEYS = [f"{role}_token" for role in ROLES]
_LISTS = "extra_special_tokens", "additional_special_tokens"
# Llama 2's way to put a space first, which transformers has replaced with a pre-tokenizer.
_PREPENDING = [PREPENDING, REPLACING]


def stated_settings(files: TokenizerFiles) -> dict[str, Any]:
    """`tokenizer_config.json`, under `special_tokens_map.json` if it is too old to list tokens."""
    config = files.json("tokenizer_config.json")
    if "added_tokens_decoder" in config:
        return config
    return config | files.json("special_tokens_map.json")


def stated_tokens(settings: dict[str, Any]) -> dict[str, str]:
    """`bos_token`, `eos_token` and the like."""
    extra = settings.get("extra_special_tokens")
    every = settings | (extra if isinstance(extra, dict) else {})
    spelled = {key: _spelling(value) for key, value in every.items() if key.endswith("_token")}
    return {key: token for key, token in spelled.items() if token}


def as_configured(definition: dict[str, Any], settings: dict[str, Any]) -> dict[str, Any]:
    """The definition with the tokens that only the settings have, or itself if there are none."""
    written = definition.get("added_tokens") or []
    added = {token["content"]: token for token in written}
    vocabulary = definition["model"]["vocab"]
    for token, overrides in _listed(settings):
        if (known := added.get(content := token["content"])) is not None:
            if overrides:
                added[content] = known | token | {"special": token["special"] or known["special"]}
            continue
        if not isinstance(vocabulary, dict):
            vocabulary = {row[0]: number for number, row in enumerate(vocabulary)}
        unused = max([len(vocabulary), *(each["id"] + 1 for each in added.values())])
        added[content] = {"id": vocabulary.get(content, unused), **token}
    if (tokens := list(added.values())) != written:
        definition = definition | {"added_tokens": tokens}
    if any(each.get("special") and each.get("normalized") for each in (*written, *tokens)):
        return _with_whole_stop_token(definition, settings)
    return definition


def _listed(settings: dict[str, Any]) -> Iterator[tuple[dict[str, Any], bool]]:
    """Tokens in the order in which they are added, and whether their flags outrank the file's."""
    decoder = settings.get("added_tokens_decoder")
    numbered = (
        [pair for pair in decoder.items() if pair[0].isdecimal()]
        if isinstance(decoder, dict)
        else []
    )
    named = stated_tokens(settings)
    for _, token in sorted(numbered, key=lambda pair: int(pair[0])):
        if isinstance(token, dict) and (content := _spelling(token)):
            yield (
                added_token(token, special=bool(token.get("special")) or content in named.values()),
                True,
            )
    roles = [settings[role] for role in _ROLE_KEYS if role in named]
    others = [token for key, token in named.items() if key not in _ROLE_KEYS]
    extra = next(
        (value for value in map(settings.get, _LISTS) if isinstance(value, list) and value), []
    )
    for token in filter(_spelling, [*roles, *others, *extra]):
        yield (
            added_token(token if isinstance(token, dict) else {"content": token}, special=True),
            False,
        )


def added_token(stated: dict[str, Any], *, special: bool) -> dict[str, Any]:
    flags = {flag: bool(stated.get(flag)) for flag in _FLAGS}
    normalized = bool(stated.get("normalized", not special))
    return {"content": stated["content"], **flags, "normalized": normalized, "special": special}


def _spelling(token: object) -> str | None:
    content = token.get("content") if isinstance(token, dict) else token
    return content if isinstance(content, str) else None


def _with_whole_stop_token(definition: dict[str, Any], settings: dict[str, Any]) -> dict[str, Any]:
    """A `normalized` token under Llama 2's normalizer is matched only after a space.

    Right after a reply, the stop token would fall into pieces. transformers' `LlamaTokenizer`
    sets that normalizer aside, and for such a file, so does this.
    """
    is_llama = "LlamaTokenizer" in str(settings.get("tokenizer_class"))
    if not is_llama or (definition.get("normalizer") or {}).get("normalizers") != _PREPENDING:
        return definition
    scheme = "always" if settings.get("legacy") else "first"
    if settings.get("add_prefix_space") is False:
        scheme = "never"
    spaces = {"type": "Metaspace", "replacement": "▁", "prepend_scheme": scheme, "split": False}
    return definition | {"normalizer": None, "pre_tokenizer": spaces}
