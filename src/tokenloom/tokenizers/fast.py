"""fastokens as the engine, for the kinds of tokenizer where it gives the reference's ids.

A kind is listed only if it matches on every Unicode character in many contexts, and on random odd
text; `tests/tokenizers/test_fast.py` is that comparison. One mismatch rules a kind out: the
pattern of o200k is absent because the two disagree on "'ſ".
"""

from __future__ import annotations

from collections.abc import Callable
from importlib.metadata import version
from typing import Any

import fastokens
import msgspec
import numpy as np

from tokenloom.core.arrays import Ragged
from tokenloom.tokenizers import digits
from tokenloom.tokenizers.base import Engine
from tokenloom.tokenizers.byte_level import ALPHABET

_NAME = f"fastokens {version('fastokens')}"
_CONTRACTIONS = r"(?i:'s|'t|'re|'ve|'m|'ll|'d)|[^\r\n\p{L}\p{N}]?\p{L}+|"
_REST = r"| ?[^\s\p{L}\p{N}]+[\r\n]*|\s*[\r\n]+|\s+(?!\S)|\s+"
PATTERNS = {
    "Qwen 2": _CONTRACTIONS + r"\p{N}" + _REST,
    "Llama 3": _CONTRACTIONS + r"\p{N}{1,3}" + _REST,
}
_BPE_EXTRAS = "dropout", "continuing_subword_prefix", "end_of_word_suffix", "byte_fallback"


class FastEngine:
    def __init__(
        self, definition: dict[str, Any], reference: Callable[[], Engine], *, cut_digits: bool
    ) -> None:
        self.name = _NAME
        self._reference = reference
        self._cut_digits = cut_digits
        model = definition["model"]
        vocabulary = model["vocab"] | {t["content"]: t["id"] for t in definition["added_tokens"]}
        # The reference drops a byte that the vocabulary lacks, and merges across the gap. Here
        # such a byte gets a spare id, and a text that yields one goes to the reference.
        self._first_spare = max(vocabulary.values()) + 1
        if missing := [letter for letter in ALPHABET if letter not in vocabulary]:
            spares = {letter: self._first_spare + i for i, letter in enumerate(missing)}
            model = {**model, "vocab": vocabulary | spares}
        plain = {"model": model, "post_processor": None, "padding": None, "truncation": None}
        source = msgspec.json.encode(definition | plain).decode()
        self._tokenizer = fastokens.Tokenizer.from_json_str(source)

    def encode(self, texts: list[str]) -> Ragged:
        parts, firsts, unsure = digits.cut(texts) if self._cut_digits else (texts, None, [])
        try:
            values, ends = self._tokenizer.encode_batch_flat(parts)
        except ValueError:  # Its regex engine gives up on some extreme texts.
            return self._reference().encode(texts)
        offsets = np.frombuffer(ends, np.int64)
        ids = Ragged(
            np.frombuffer(values, np.uint32), offsets if firsts is None else offsets[firsts]
        )
        if ids.values.max(initial=0) >= self._first_spare:
            spares = np.flatnonzero(ids.values >= self._first_spare)
            unsure = [*unsure, *np.searchsorted(ids.offsets, spares, "right") - 1]
        if not unsure:
            return ids
        rows = np.unique(unsure)
        return ids.replace(rows, self._reference().encode([texts[row] for row in rows]))


def fast_engine(definition: dict[str, Any], reference: Callable[[], Engine]) -> Engine | None:
    """The fast engine if it is exact for this tokenizer."""
    model, added = definition["model"], definition.get("added_tokens") or []
    normalizers = [step["type"] for step in steps_of(definition.get("normalizer"))]
    if (
        "merges" not in model
        or any(map(model.get, _BPE_EXTRAS))
        or normalizers not in ([], ["NFC"])
    ):
        return None
    flags = ("lstrip", "rstrip", "single_word", *["normalized"] * len(normalizers))
    if any(token.get(flag) for token in added for flag in flags):
        return None
    # Without a normalizer the flag only orders the matching, which matters if tokens overlap.
    if len({bool(token.get("normalized")) for token in added}) > 1 and _overlap(added):
        return None

    steps = steps_of(definition.get("pre_tokenizer"))
    cut_digits = steps[:1] == [{"type": "Digits", "individual_digits": True}]
    if cut_digits:
        pairs = map(merge_pair, model["merges"])
        if normalizers or len(steps) != 2 or not digits.can_cut(model, pairs, added):
            return None
        steps = steps[1:]
    if not _known_split(steps):
        return None
    definition = {
        **definition,
        "added_tokens": added,
        "pre_tokenizer": steps[0] if cut_digits else definition["pre_tokenizer"],
    }
    try:
        return FastEngine(definition, reference, cut_digits=cut_digits)
    except ValueError:
        return None


def steps_of(component: dict[str, Any] | None) -> list[dict[str, Any]]:
    """A normalizer or pre-tokenizer as a flat list of its steps."""
    if not component or component["type"] != "Sequence":
        return [component] if component else []
    inner: list[Any] = next((item for item in component.values() if isinstance(item, list)), [])
    return [step for part in inner for step in steps_of(part)]


def merge_pair(merge: str | list[str]) -> list[str]:
    return merge.split(" ") if isinstance(merge, str) else merge


def _known_split(steps: list[dict[str, Any]]) -> bool:
    match steps:
        case [{"type": "ByteLevel", "add_prefix_space": False} as only]:
            return bool(only.get("use_regex", True))
        case [
            {
                "type": "Split",
                "pattern": {"Regex": pattern},
                "behavior": "Isolated",
                "invert": False,
            },
            {"type": "ByteLevel", "add_prefix_space": False, "use_regex": False},
        ]:
            return pattern in PATTERNS.values()
    return False


def _overlap(added: list[dict[str, Any]]) -> bool:
    """Whether a token that is matched early could share characters with one matched late."""
    early = [token["content"] for token in added if not token.get("normalized")]
    late = [token["content"] for token in added if token.get("normalized")]
    heads = {token[:size] for token in early for size in range(1, len(token) + 1)}
    return any(
        token[start:] in heads or token[start:].startswith(tuple(early))
        for token in late
        for start in range(len(token))
    )
