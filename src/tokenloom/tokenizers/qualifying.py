"""Which `tokenizer.json` the fast engine may run, judged by its parts.

A part is admitted only if the engines agree on it for every Unicode character in many contexts,
and on random odd text. `tests/tokenizers/test_fast.py` is that comparison.
"""

from __future__ import annotations

import re
from collections.abc import Callable
from dataclasses import dataclass, field
from typing import Any

import fastokens
import msgspec

from tokenloom.core.errors import quote
from tokenloom.tokenizers import digits, spaces, splits
from tokenloom.tokenizers.base import Engine
from tokenloom.tokenizers.byte_level import ALPHABET
from tokenloom.tokenizers.characters import with_unassigned
from tokenloom.tokenizers.definitions import Definition, has_flag, merges_of, steps_of
from tokenloom.tokenizers.fast import Doubt, FastEngine, NoFastEngine, not_in_nfc, spelling_any
from tokenloom.tokenizers.library import IS_FAST
from tokenloom.tokenizers.patterns import any_of


@dataclass
class FastPlan:
    """What fastokens is given in place of a definition, and what is done around it."""

    definition: Definition
    doubts: list[Doubt] = field(default_factory=list)
    prepare: Callable[[str], str] | None = None
    cuts_digits: bool = False
    first_spare: int | None = None

    def load(self, reference: Callable[[], Engine]) -> FastEngine:
        model = self.definition["model"]
        plain = {"post_processor": None, "padding": None, "truncation": None, "decoder": None}
        source = self.definition | plain | {"model": model | {"merges": _as_texts(model)}}
        try:
            loaded = fastokens.Tokenizer.from_json_str(msgspec.json.encode(source).decode())
        except ValueError as error:
            raise NoFastEngine(f"fastokens cannot load it: {quote(str(error), 200)}") from None
        return FastEngine(
            loaded, reference, self.doubts, self.prepare, self.cuts_digits, self.first_spare
        )


def _as_texts(model: dict[str, Any]) -> Any:
    """fastokens loads merges a third faster as texts than as pairs."""
    if " " in "".join(model["vocab"]):
        return model["merges"]
    return list(map(" ".join, merges_of(model)))


def fast_plan(definition: Definition) -> FastPlan:
    """Raises `NoFastEngine` if it might give other ids than the reference."""
    model = definition["model"]
    if "merges" not in model:
        raise NoFastEngine(f"its model is {model.get('type', 'not BPE')}")
    for setting in ("dropout", "continuing_subword_prefix", "end_of_word_suffix"):
        if model.get(setting):
            raise NoFastEngine(f"its model has {setting}")
    if definition.get("piece_normalizer") or model.get("byte_level"):
        raise NoFastEngine("it is written in the form of tokenizers 1.x")
    if has_flag(definition, "single_word"):
        raise NoFastEngine("an added token is marked single_word")
    contents = [token["content"] for token in definition["added_tokens"]]
    if has_flag(definition, "lstrip", "rstrip") and any(each != each.strip() for each in contents):
        raise NoFastEngine("some added tokens take spaces that others are made of")
    return _with_byte_fallback(definition) if model.get("byte_fallback") else _of_bytes(definition)


def _with_byte_fallback(definition: Definition) -> FastPlan:
    if (scheme := spaces.scheme_of(definition)) is None:
        raise NoFastEngine("it does more to a text than marking its spaces")
    added = {token["content"] for token in definition["added_tokens"]}
    pieces = definition["model"]["vocab"].keys()
    if not spaces.spells_every_byte(pieces):
        raise NoFastEngine("it does not have a token for each byte")
    if {piece for piece in pieces if "<0x" in piece} - spaces.BYTE_PIECES.keys():
        raise NoFastEngine("it merges tokens that stand for bytes")
    plan = FastPlan(definition | {"normalizer": spaces.REPLACING, "pre_tokenizer": None})
    if scheme != "never":
        plan.prepare = spaces.Spaces(scheme, any_of(added)).insert
    # fastokens takes a word that is a token whole, even if no merge could make it of its letters.
    if strays := set("".join(pieces - added)) - pieces:
        plan.doubts.append(spelling_any(strays | ({" "} if spaces.MARK in strays else set())))
    return plan


def _of_bytes(definition: Definition) -> FastPlan:
    plan = FastPlan(definition)
    normalizers = [step["type"] for step in steps_of(definition.get("normalizer"))]
    if normalizers not in ([], ["NFC"]):
        raise NoFastEngine(f"its normalizer is {' and '.join(normalizers)}")
    if normalizers and has_flag(definition, "normalized"):
        raise NoFastEngine("an added token is matched after normalizing")
    # Without a normalizer the flag only orders the matching, which matters if tokens overlap.
    if _overlap(definition["added_tokens"]):
        raise NoFastEngine("its added tokens overlap")
    if normalizers and IS_FAST:  # fastokens has the Unicode tables of 0.23, and 1.x newer ones.
        plan.doubts += [not_in_nfc, with_unassigned]

    steps = steps_of(definition.get("pre_tokenizer"))
    if steps[:1] == [{"type": "Digits", "individual_digits": True}] and len(steps) == 2:
        plan.doubts.append(with_unassigned)
        if not normalizers and digits.can_cut(definition):
            plan.cuts_digits, plan.definition = True, definition | {"pre_tokenizer": steps[1]}
        steps = steps[1:]
    plan.doubts += _doubts_of_split(steps)

    # The reference drops a byte that the vocabulary lacks, and merges across the gap. Here such a
    # byte gets a spare id, by which its text is known.
    model = definition["model"]
    if missing := [letter for letter in ALPHABET if letter not in model["vocab"]]:
        added = {token["content"]: token["id"] for token in definition["added_tokens"]}
        plan.first_spare = max((model["vocab"] | added).values()) + 1
        spares = {letter: plan.first_spare + i for i, letter in enumerate(missing)}
        plan.definition = plan.definition | {
            "model": model | {"vocab": model["vocab"] | added | spares}
        }
    return plan


def _doubts_of_split(steps: list[dict[str, Any]]) -> list[Doubt]:
    match steps:
        case [{"type": "ByteLevel", "add_prefix_space": False} as only] if only.get(
            "use_regex", True
        ):
            return []
        case [_, *_, {"type": "ByteLevel", "add_prefix_space": False, "use_regex": False}]:
            patterns = tuple(map(_pattern_of, steps[:-1]))
        case _:
            kinds = " and ".join(step["type"] for step in steps) or "missing"
            prefixed = any(step.get("add_prefix_space") for step in steps)
            raise NoFastEngine(f"its pre-tokenizer is {kinds}{' with a prefix space' * prefixed}")
    # To the reference's regex engine, a long s is an s in another case.
    doubts = [spelling_any(["'ſ"])] if re.search(r"\(\?i:", "".join(patterns)) else []
    if patterns in splits.PATTERNS.values():
        return doubts
    # fastokens runs any other through PCRE2, to which the Mongolian vowel separator is a space.
    return [*doubts, with_unassigned, spelling_any(["\u180e"])]


def _pattern_of(step: dict[str, Any]) -> str:
    match step:
        case {"pattern": {"Regex": str(pattern)}, "behavior": "Isolated", "invert": False}:
            if splits.is_familiar(pattern):
                return pattern
            raise NoFastEngine(f"it splits by an unfamiliar pattern, {quote(pattern)}")
    raise NoFastEngine(f"its pre-tokenizer has an unfamiliar step, {step['type']}")


def _overlap(added: list[dict[str, Any]]) -> bool:
    """Whether a token that is matched early could share characters with one matched late."""
    early = tuple(token["content"] for token in added if not token.get("normalized"))
    late = [token["content"] for token in added if token.get("normalized")]
    heads = {token[:size] for token in early for size in range(1, len(token) + 1)}
    return any(
        token[start:] in heads or token[start:].startswith(early)
        for token in late
        for start in range(len(token))
    )
