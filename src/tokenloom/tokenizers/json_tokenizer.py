"""A tokenizer that a `tokenizer.json` defines."""

from __future__ import annotations

import dataclasses
import re
from collections.abc import Sequence
from functools import cached_property
from itertools import count
from typing import Any

import msgspec
import numpy as np

from tokenloom.core.arrays import Array, Ragged
from tokenloom.core.errors import UsageError
from tokenloom.tokenizers.base import FIRST, SECOND, Engine, Tokenizer, pieces_of
from tokenloom.tokenizers.byte_level import bytes_of, characters_started
from tokenloom.tokenizers.configured import added_token, as_configured
from tokenloom.tokenizers.definitions import has_flag, merges_of, parse, steps_of
from tokenloom.tokenizers.engines import Engines, repaying_size
from tokenloom.tokenizers.fast import NoFastEngine, not_in_nfc
from tokenloom.tokenizers.files import DEFINITION, TokenizerFiles
from tokenloom.tokenizers.library import IS_FAST, LibraryEngine
from tokenloom.tokenizers.patterns import any_of
from tokenloom.tokenizers.qualifying import fast_plan
from tokenloom.tokenizers.spaces import Spaces, scheme_of, spells_every_byte

_BYTES_A_PIECE = 2_000 if IS_FAST else 16


class JsonTokenizer(Tokenizer):
    def __init__(self, files: TokenizerFiles, *, is_spare: bool = False) -> None:
        """One that `is_spare` expects little text."""
        super().__init__(files)
        self._written = files.json(DEFINITION, parse)
        self._model: dict[str, Any] = self._written["model"]
        if "vocab" not in self._model:
            raise UsageError(f"{files.name} is not a {DEFINITION}: it has no model and vocabulary.")
        self._written["added_tokens"] = self._written.get("added_tokens") or []
        self._definition = as_configured(self._written, self.settings)
        self._added: list[dict[str, Any]] = self._definition["added_tokens"]
        size = len(self._model["vocab"])
        repaid_by = size * _BYTES_A_PIECE if is_spare else repaying_size(size, _BYTES_A_PIECE)
        self._engines = Engines(lambda: self.reference, self._load_fast, repaid_by)

    @cached_property
    def reference(self) -> LibraryEngine:
        try:
            return LibraryEngine(self.portable_files[DEFINITION])
        except Exception as error:  # 0.23 raises plain `Exception`.
            raise UsageError(
                f"{LibraryEngine.name} cannot load the tokenizer {self.name}: {error}"
            ) from error

    @property
    def portable_files(self) -> dict[str, bytes]:
        if self._definition is self._written:
            return {DEFINITION: self.files.files[DEFINITION]}
        return {DEFINITION: msgspec.json.encode(self._definition)}

    def _load_fast(self) -> Engine:
        if not self._ids_are_as_written:
            raise NoFastEngine("its added tokens are not numbered in order after its vocabulary")
        try:
            return fast_plan(self._definition).load(lambda: self.reference)
        except msgspec.ValidationError:  # The reference will say what is wrong with them.
            raise NoFastEngine("its merges are damaged") from None

    @property
    def engine_name(self) -> str:
        return self._engines.current.name

    def expect(self, size: float) -> None:
        self._engines.expect(size)

    def slowness(self) -> str | None:
        if IS_FAST or not (obstacle := self._engines.obstacle):
            return None
        return (
            f"{self.name} runs on {self.engine_name}, since {obstacle}\n"
            "tokenizers 1.x is faster. transformers pins an older one, so build in an environment "
            "without transformers."
        )

    @cached_property
    def _ids_are_as_written(self) -> bool:
        """The library numbers added tokens itself, which a file with gaps would contradict."""
        vocabulary = self._model_vocabulary
        new = [token["id"] for token in self._added if token["content"] not in vocabulary]
        known = (
            vocabulary.get(token["content"], token["id"]) == token["id"] for token in self._added
        )
        return all(known) and new == list(range(len(vocabulary), len(vocabulary) + len(new)))

    @cached_property
    def _model_vocabulary(self) -> dict[str, int]:
        vocab = self._model["vocab"]
        return vocab if isinstance(vocab, dict) else {row[0]: i for i, row in enumerate(vocab)}

    @cached_property
    def _vocabulary(self) -> dict[str, int]:
        if not self._ids_are_as_written:
            return self.reference.vocabulary()
        return self._model_vocabulary | {token["content"]: token["id"] for token in self._added}

    @cached_property
    def pieces(self) -> list[str]:
        return pieces_of(self._vocabulary)

    @cached_property
    def special(self) -> dict[str, int]:
        marked = (token["content"] for token in self._added if token.get("special"))
        return {token: self._vocabulary[token] for token in marked}

    @cached_property
    def unknown_ids(self) -> list[int]:
        if self._byte_level or self._model.get("byte_fallback"):
            return []
        own = self._model.get("unk_id", self._vocabulary.get(self._model.get("unk_token") or ""))
        return [] if own is None else [own]

    @cached_property
    def added_pattern(self) -> re.Pattern[str]:
        return any_of(token["content"] for token in self._added)

    @cached_property
    def frame(self) -> tuple[list[int], list[int]]:
        steps = steps_of(self._definition.get("post_processor"))
        match [step for step in steps if step["type"] != "ByteLevel"]:  # Without the reference.
            case []:
                return [], []
            case [{"type": "TemplateProcessing"} as step]:
                ids = [number for piece in step["single"] for number, _ in _ids_in(piece, step)]
                if ids.count(FIRST) == 1:
                    return ids[: ids.index(FIRST)], ids[ids.index(FIRST) + 1 :]
        # A text of one added token has an id even in a vocabulary with no letters.
        for text in ("a", *self.special):
            bare = self.reference.encode([text])[0].tolist()
            framed = self.reference.encode([text], framed=True)[0].tolist()
            for start in range(len(framed) - len(bare) + 1):
                if bare and framed[start : start + len(bare)] == bare:
                    return framed[:start], framed[start + len(bare) :]
        return [], []

    @property
    def pair_frame(self) -> list[tuple[int, int]]:
        for step in steps_of(self._definition.get("post_processor")):
            if step["type"] == "TemplateProcessing":
                return [each for piece in step["pair"] for each in _ids_in(piece, step)]
            if step["type"] in ("BertProcessing", "RobertaProcessing"):
                cls, sep, is_bert = step["cls"][1], step["sep"][1], step["type"] == "BertProcessing"
                first = [cls, FIRST, sep] if is_bert else [cls, FIRST, sep, sep]
                return [(each, 0) for each in first] + [(SECOND, int(is_bert)), (sep, int(is_bert))]
        return super().pair_frame

    def encode(self, texts: list[str]) -> Ragged:
        return self._engines.encode(texts)

    def decode(self, ids: Sequence[int] | Array) -> str:
        return self.reference.decode(np.asarray(ids).tolist())

    @cached_property
    def _byte_level(self) -> bool:
        kinds = [step["type"] for step in steps_of(self._definition.get("pre_tokenizer"))]
        return "ByteLevel" in kinds or bool(self._model.get("byte_level"))

    @cached_property
    def _normalizers(self) -> list[str]:
        """Whatever may add to the text or rewrite it before it is split."""
        steps = steps_of(self._definition.get("normalizer"))
        steps += steps_of(self._definition.get("piece_normalizer"))
        for step in steps_of(self._definition.get("pre_tokenizer")):
            if step.get("add_prefix_space") or step["type"] == "Metaspace":
                steps.append(step)
        return [step["type"] for step in steps]

    @cached_property
    def _spaces(self) -> Spaces | None:
        is_spelled = self._model.get("byte_fallback") and spells_every_byte(self._model_vocabulary)
        scheme = is_spelled and scheme_of(self._definition)
        return Spaces(scheme, self.added_pattern) if scheme else None

    def rewritten(self, texts: list[str]) -> Sequence[int]:
        if self._spaces or (self._byte_level and not self._normalizers):
            return []
        if self._byte_level and self._normalizers == ["NFC"]:
            return not_in_nfc(texts)
        return range(len(texts))

    def added_spaces(self, texts: list[str]) -> list[list[int]] | None:
        if self._spaces and self._spaces.scheme != "never":
            return list(map(self._spaces.places, texts))
        return None

    @cached_property
    def anchors(self) -> frozenset[str]:
        is_spelled = self._byte_level or self._spaces
        if not is_spelled or has_flag(self._definition, "lstrip", "single_word"):
            return frozenset()
        # Such a first character can only ever open a token, whatever stands before it.
        inner = set("".join(token["content"][1:] for token in self._added))
        late = (token["content"][:1] for token in self._added if token.get("normalized"))
        doubtful = inner | set(late)
        return frozenset(
            token
            for token in self.special
            if token and token[0] not in doubtful and not token[0].isspace()
        )

    @cached_property
    def widths(self) -> Array:
        prefix = self._model.get("continuing_subword_prefix") or ""
        suffix = self._model.get("end_of_word_suffix") or ""
        pieces = self.pieces
        if prefix or suffix:
            pieces = [piece.removeprefix(prefix).removesuffix(suffix) or piece for piece in pieces]
        if self._byte_level:
            widths = characters_started(pieces)
        else:
            widths = np.array([self._width(piece) for piece in pieces], np.int32)
        for token in self._added:
            widths[self._vocabulary[token["content"]]] = len(token["content"])
        return widths

    def surface(self, piece: str) -> bytes:
        if self._byte_level:
            return bytes_of(piece)
        if prefix := self._model.get("continuing_subword_prefix"):
            piece = piece.removeprefix(prefix) if piece.startswith(prefix) else f" {piece}"
        if suffix := self._model.get("end_of_word_suffix"):
            piece = piece.replace(suffix, " ")
        return super().surface(piece)

    def marking_special(self, token: str) -> Tokenizer:
        added = [
            {**each, "special": True} if each["content"] == token else each for each in self._added
        ]
        return self._with_tokens(added)

    def with_added(self, tokens: Sequence[str]) -> Tokenizer:
        added, unused = {each["content"]: each for each in self._added}, count(len(self.pieces))
        for token in tokens:
            if token not in added:
                number = self._vocabulary[token] if token in self._vocabulary else next(unused)
                added[token] = {"id": number, **added_token({"content": token}, special=True)}
            added[token] = added[token] | {"special": True}
        return self._with_tokens(list(added.values()))

    def _with_tokens(self, added: list[dict[str, Any]]) -> Tokenizer:
        if added == self._added:
            return self
        definition = {DEFINITION: msgspec.json.encode(self._definition | {"added_tokens": added})}
        return JsonTokenizer(
            dataclasses.replace(self.files, files={**self.files.files, **definition})
        )

    def with_special_renamed(self, names: dict[str, str]) -> Tokenizer:
        # Renaming them in the vocabulary too keeps a Unigram or BPE model from making them out
        # of text, as it would if they were only taken off the list of added tokens.
        model = dict(self._model)
        if isinstance(vocab := model["vocab"], dict):
            model["vocab"] = {names.get(piece, piece): number for piece, number in vocab.items()}
        else:
            model["vocab"] = [[names.get(piece, piece), score] for piece, score in vocab]
        if model.get("unk_token") in names:
            model["unk_token"] = names[model["unk_token"]]
        if "merges" in model:
            pairs = merges_of(model)
            model["merges"] = [[a, b] for a, b in pairs if names.keys().isdisjoint((a, b, a + b))]
        added = [
            {**token, "content": names.get(token["content"], token["content"])}
            for token in self._added
        ]
        renamed = {
            **self._definition,
            "model": model,
            "added_tokens": added,
            "post_processor": None,
        }
        unknown = {"unk_token": names.get(unk := self.named.get("unk_token", ""), unk)}
        files = {DEFINITION: renamed, "tokenizer_config.json": unknown if unk else {}}
        encoded = {name: msgspec.json.encode(content) for name, content in files.items()}
        return JsonTokenizer(TokenizerFiles(self.name, encoded), is_spare=True)


def _ids_in(piece: dict[str, Any], template: dict[str, Any]) -> list[tuple[int, int]]:
    ((kind, part),) = piece.items()
    if kind == "Sequence":
        return [(FIRST if part["id"] == "A" else SECOND, part["type_id"])]
    return [(each, part["type_id"]) for each in template["special_tokens"][part["id"]]["ids"]]
