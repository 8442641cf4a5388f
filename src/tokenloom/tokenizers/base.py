"""What the tasks need of any tokenizer."""

from __future__ import annotations

import os
import re
from abc import ABC, abstractmethod
from collections.abc import Callable, Sequence
from functools import cached_property
from pathlib import Path
from typing import Any, Protocol

import numpy as np
import pyarrow as pa
from xxhash import xxh3_128_hexdigest

from tokenloom.core.arrays import Array, Ragged
from tokenloom.core.errors import UsageError
from tokenloom.tokenizers.configured import ROLES, stated_settings, stated_tokens
from tokenloom.tokenizers.files import TokenizerFiles
from tokenloom.tokenizers.nonces import nonce
from tokenloom.tokenizers.patterns import any_of
from tokenloom.tokenizers.saving import Prompting, save_for_inference

# For a bare tokenizer.json, which does not say which token plays which part.
_USUAL_SPELLINGS = {
    "bos": ("<s>", "<|begin_of_text|>", "<bos>", "[BOS]", "<｜begin▁of▁sentence｜>"),
    "eos": (
        *("</s>", "<|end_of_text|>", "<|endoftext|>", "<eos>", "[EOS]", "<|eos|>"),
        *("<｜end▁of▁sentence｜>", "[SEP]"),
    ),
    "unk": ("<unk>", "[UNK]"),
    "pad": ("<pad>", "[PAD]", "<|pad|>"),
    "mask": ("<mask>", "[MASK]"),
}
_BYTE_PIECE = re.compile(r"<0x([0-9A-F]{2})>")


FIRST, SECOND = -1, -2


class Engine(Protocol):
    @property
    def name(self) -> str: ...

    def encode(self, texts: list[str]) -> Ragged: ...


class Tokenizer(ABC):
    def __init__(self, files: TokenizerFiles) -> None:
        self.files = files
        self.name = files.name
        self.find_prompting: Callable[[Tokenizer], Prompting] | None = None
        """Set by a store, which knows how it was used."""

    @property
    @abstractmethod
    def engine_name(self) -> str: ...

    @property
    @abstractmethod
    def pieces(self) -> list[str]:
        """Each id's token, as the vocabulary spells it."""

    @property
    @abstractmethod
    def special(self) -> dict[str, int]:
        """The special tokens, with their ids."""

    @property
    @abstractmethod
    def frame(self) -> tuple[list[int], list[int]]:
        """The ids that the tokenizer itself puts before and after a text."""

    @abstractmethod
    def encode(self, texts: list[str]) -> Ragged:
        """Each text's ids, with no token added. A special token that is spelled out is parsed."""

    @abstractmethod
    def decode(self, ids: Sequence[int] | Array) -> str:
        """The text of `ids`, special tokens included."""

    @property
    def pair_frame(self) -> list[tuple[int, int]]:
        """Each id of a pair of texts, with its token type. `FIRST` and `SECOND` are the texts."""
        before, after = self.frame
        return [(each, 0) for text in (FIRST, SECOND) for each in (*before, text, *after)]

    def with_special_renamed(self, names: dict[str, str]) -> Tokenizer:
        """A twin with the same ids, to which the old spellings are ordinary text."""
        raise UsageError(
            f"The tokenizer {self.name} cannot encode a special token as text. "
            "Pass --special-tokens parse."
        )

    def with_added(self, tokens: Sequence[str]) -> Tokenizer:
        """A twin with those special tokens. Each that is new takes the next id."""
        raise UsageError(
            f"add_tokens needs one tokenizer with a tokenizer.json, which {self.name} is not.\n"
            "Add them with the tokenizer's own tools, and pass the result."
        )

    def save_pretrained(self, folder: str | os.PathLike[str]) -> None:
        """Write it for `AutoTokenizer`, or as its own files if it is no kind that that loads.

        A store's has the chat template that was trained, and its stop token as an EOS. That goes
        into the folder's `generation_config.json` too, so save the model there first.

        Args:
            folder: Where the model is, or is to be.

        Examples:
            >>> model.save_pretrained("trained")
            >>> store.tokenizer.save_pretrained("trained")
        """
        prompting = self.find_prompting(self) if self.find_prompting else Prompting()
        save_for_inference(self, prompting, Path(folder).expanduser())

    @property
    def portable_files(self) -> dict[str, bytes]:
        """A `tokenizer.json` that gives its ids with no other file and no code, if there is one."""
        return {}

    @property
    def main(self) -> Tokenizer:
        """Of several languages' tokenizers, the one with the template and the special tokens."""
        return self

    def encode_in(self, language: str | None, texts: list[str], *, literal: bool) -> Ragged:
        """Encode texts of one language. `literal` is as for `encode_literal`."""
        ids = self.encode(texts)
        spelled = [
            row for row, text in enumerate(texts) if literal and self.special_pattern.search(text)
        ]
        return (
            ids.replace(np.array(spelled), self.encode_literal([texts[row] for row in spelled]))
            if spelled
            else ids
        )

    def marking_special(self, token: str) -> Tokenizer:
        """A twin to which `token`, if it is an added one, is special too."""
        return self

    def encode_literal(self, texts: list[str]) -> Ragged:
        """The same as `encode`, but a special token that is spelled out is ordinary text."""
        return self.literal_twin.encode(texts)

    @cached_property
    def renamings(self) -> dict[str, str]:
        """For each special token, a spelling that no text holds."""
        return {token: f"<{nonce()}>" for token in self.special}

    @cached_property
    def literal_twin(self) -> Tokenizer:
        return self.with_special_renamed(self.renamings)

    def expect(self, size: float) -> None:  # noqa: B027
        """Get ready to encode about `size` bytes of text, with the engine that suits as many."""

    def slowness(self) -> str | None:
        """After `expect`: why it encodes slowly and what would cure that, if it does."""
        return None

    def rewritten(self, texts: list[str]) -> Sequence[int]:
        """Which texts their tokens may not spell out, apart from characters put in or left out."""
        return range(len(texts))

    def added_spaces(self, texts: list[str]) -> list[list[int]] | None:
        """For each text, the places where a space is put in. None if none ever is."""
        return None

    @property
    def anchors(self) -> frozenset[str]:
        """The special tokens before which a text can be cut, and its parts encoded apart."""
        return frozenset()

    @cached_property
    def widths(self) -> Array:
        """How many characters of normalised text start in each token."""
        return np.array([self._width(piece) for piece in self.pieces], np.int32)

    @cached_property
    def widest(self) -> int:
        return int(self.widths.max())

    def _width(self, piece: str) -> int:
        if piece.startswith("<0x") and (byte := _BYTE_PIECE.fullmatch(piece)):
            return not 0x80 <= int(byte[1], 16) < 0xC0
        return len(piece)

    @cached_property
    def surfaces(self) -> pa.LargeBinaryArray:
        """Each token's bytes, near enough that a text's tokens end to end can be searched."""
        return pa.array(map(self.surface, self.pieces), pa.large_binary())

    def surface(self, piece: str) -> bytes:
        if piece.startswith("<0x") and (byte := _BYTE_PIECE.fullmatch(piece)):
            return bytes.fromhex(byte[1])
        return piece.replace("▁", " ").encode(errors="replace")

    @cached_property
    def settings(self) -> dict[str, Any]:
        return stated_settings(self.files)

    @cached_property
    def named(self) -> dict[str, str]:
        """`bos_token`, `eos_token` and the like: as stated, or else as the other files suggest."""
        named = stated_tokens(self.files.json("special_tokens_map.json"))
        named |= stated_tokens(self.settings)
        for role in ROLES:
            if f"{role}_token" not in named and f"{role}_token" not in self.settings:
                usual = (token for token in _USUAL_SPELLINGS.get(role, ()) if token in self.special)
                configured = (self.pieces[number] for number in self._configured_ids(role))
                named[f"{role}_token"] = next(configured, None) or next(usual, "")
        return {key: token for key, token in named.items() if token}

    @cached_property
    def named_for_templates(self) -> dict[str, str]:
        """Those that transformers gives the model's own template. It asks no model's config."""
        stated = stated_tokens(self.settings)
        if "tokenizer_config.json" not in self.files.files and not self.has_own_class:
            return self.named
        if not self.has_own_class:
            return stated
        # A class has defaults. They are the usual spellings, but GPT-2's BOS is its EOS.
        is_gpt = "gpt" in self._class_name.lower()
        return stated | {
            key: token
            for key, token in self.named.items()
            if key not in self.settings
            and (key != "bos_token" or is_gpt or token in _USUAL_SPELLINGS["bos"])
        }

    @property
    def has_own_class(self) -> bool:
        """Whether transformers has code for it, beyond running its `tokenizer.json`."""
        return self._class_name not in ("", "PreTrainedTokenizerFast", "TokenizersBackend")

    @property
    def _class_name(self) -> str:
        model = self.files.json("config.json").get("model_type")
        return str(self.settings.get("tokenizer_class") or model or "")

    def _configured_ids(self, role: str) -> list[int]:
        config = self.files.json("generation_config.json") or self.files.json("config.json")
        stated = config.get(f"{role}_token_id")
        listed = stated if isinstance(stated, list) else [stated]
        return [each for each in listed if isinstance(each, int) and 0 <= each < len(self.pieces)]

    def id_of(self, token: str | None) -> int | None:
        if token is None or token in self.special:
            return self.special.get(token or "")
        return self.pieces.index(token) if token in self.pieces else None

    @cached_property
    def eos_ids(self) -> list[int]:
        """The tokenizer's EOS, then any other token at which the model stops generating."""
        own = self.id_of(self.named.get("eos_token"))
        return list(dict.fromkeys(([] if own is None else [own]) + self._configured_ids("eos")))

    def require_eos(self) -> int:
        if not self.eos_ids:
            raise UsageError(
                f"The tokenizer {self.name} names no end-of-text token.\n"
                "Pass a folder whose tokenizer_config.json has eos_token, or pass --stop-token."
            )
        return self.eos_ids[0]

    def single_id(self, text: str, role: str = "stop token") -> int:
        """The id of a token, given as the text that it stands for."""
        if text in self.special:
            return self.special[text]
        if len(ids := self.encode([text])[0]) == 1:
            return int(ids[0])
        raise UsageError(
            f"The {role} {text!r} is not one token of {self.name}. "
            "To make it one, pass it to --add-tokens."
        )

    @cached_property
    def pad_id(self) -> int:
        own = self.id_of(self.named.get("pad_token"))
        return own if own is not None else next(iter(self.eos_ids), 0)

    @cached_property
    def mask_id(self) -> int | None:
        return self.id_of(self.named.get("mask_token"))

    @cached_property
    def unknown_id(self) -> int:
        own = self.id_of(self.named.get("unk_token"))
        return self.pad_id if own is None else own

    @cached_property
    def unknown_ids(self) -> list[int]:
        """What text becomes where the vocabulary lacks it. Empty if it lacks none."""
        own = self.id_of(self.named.get("unk_token"))
        return [] if own is None or own in self.eos_ids else [own]

    @cached_property
    def max_length(self) -> int | None:
        """The most tokens that the model takes, if the tokenizer's files say."""
        config = self.files.json("config.json")
        stated = [self.settings.get(key) for key in ("model_max_length", "max_len")]
        stated += [config.get(key) for key in ("max_position_embeddings", "n_positions")]
        # transformers writes 1e30 for "no limit".
        return next((int(n) for n in stated if isinstance(n, int | float) and n < 1e9), None)

    @cached_property
    def special_pattern(self) -> re.Pattern[str]:
        return any_of(self.special)

    @cached_property
    def added_pattern(self) -> re.Pattern[str]:
        """Finds the tokens that are matched whole, special or not."""
        return self.special_pattern

    @cached_property
    def vocabulary_digest(self) -> str:
        return xxh3_128_hexdigest("\0".join(self.pieces).encode(errors="surrogatepass"))

    def token_texts(self, ids: Sequence[int] | Array) -> list[str]:
        """Each token's share of the text. A character of several tokens goes to the last."""
        texts, context, shown = [], 0, 0
        for end in range(1, len(ids) + 1):
            # A decoder may drop a first token's space, so each is decoded after the one before.
            known, text = self.decode(ids[context:shown]), self.decode(ids[context:end])
            if text.endswith("\ufffd") and end - shown < 4 and end < len(ids):
                texts.append("")
            else:
                texts.append(text[len(known) :])
                context, shown = shown, end
        return texts


def pieces_of(vocabulary: dict[str, int]) -> list[str]:
    pieces = [""] * (max(vocabulary.values(), default=-1) + 1)
    for piece, number in vocabulary.items():
        pieces[number] = piece
    return pieces
