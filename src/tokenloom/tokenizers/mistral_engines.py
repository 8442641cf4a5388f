"""Mistral's vocabularies on the fast engine. mistral-common remains their reference."""

from __future__ import annotations

import tempfile
from collections import Counter
from collections.abc import Callable
from pathlib import Path
from typing import Any

import fastokens
import msgspec

from tokenloom.tokenizers.base import Engine
from tokenloom.tokenizers.fast import FastEngine, NoFastEngine, spelling_any
from tokenloom.tokenizers.spaces import MARK
from tokenloom.tokenizers.splits import PATTERNS

# It shows any way of normalizing, and any model but BPE.
_PROBE = "  Ǆ ﬁ①Ａ e\u0301\u00a0\t\r\n  unbelievably   x\x07 😀 " + " " * 40


class _Rank(msgspec.Struct, gc=False):
    token_bytes: str
    rank: int


class _TekkenConfig(msgspec.Struct):
    pattern: str
    default_vocab_size: int
    default_num_special_tokens: int


class _Tekken(msgspec.Struct):
    config: _TekkenConfig
    vocab: list[_Rank]


def tekken_engine(source: bytes, reference: Callable[[], Engine]) -> FastEngine:
    tekken = msgspec.json.decode(source, type=_Tekken)
    config, special = tekken.config, tekken.config.default_num_special_tokens
    if (config.pattern,) != PATTERNS["Tekken"]:
        raise NoFastEngine("it splits by another pattern than Tekken's")
    used = tekken.vocab[: config.default_vocab_size - special]
    with tempfile.TemporaryDirectory() as folder:
        path = Path(folder, "ranks")
        path.write_text("".join([f"{each.token_bytes} {each.rank}\n" for each in used]))
        try:
            loaded = fastokens.Tokenizer.from_tiktoken(str(path), config.pattern)
        except ValueError:
            raise NoFastEngine("some of its tokens are no merge of two others") from None
    return FastEngine(loaded, reference, shift=special)


def sentencepiece_engine(source: bytes, reference: Callable[[], Engine]) -> FastEngine:
    """SentencePiece joins the neighbours whose token scores best, and the first two of equals."""
    import sentencepiece

    model = sentencepiece.SentencePieceProcessor(model_proto=source)
    numbers = range(model.vocab_size())
    pieces = [model.id_to_piece(number).replace(MARK, " ") for number in numbers]
    unmade = model.is_control, model.is_unknown, model.is_byte, model.is_unused
    scores = {pieces[n]: model.get_score(n) for n in numbers if not any(is_(n) for is_ in unmade)}
    # Ranks cannot express a tie, except among runs of spaces, where the first is the longest.
    # Tokens that are matched whole, and not by merging, all tie.
    equals = Counter(scores.values())
    tied = [piece for piece, score in scores.items() if equals[score] > 1 and piece.strip(" ")]
    merges = [
        (piece[:at], piece[at:])
        for piece in sorted(scores, key=lambda piece: (-scores[piece], -len(piece)))
        for at in range(1, len(piece))
        if piece[:at] in scores and piece[at:] in scores
    ]
    definition: dict[str, Any] = {
        "normalizer": {"type": "Replace", "pattern": {"String": MARK}, "content": " "},
        "model": {
            "type": "BPE",
            "vocab": {piece: number for number, piece in enumerate(pieces)},
            "merges": merges,
            "byte_fallback": True,
        },
    }
    strays = set("".join(scores)) - scores.keys()
    loaded = fastokens.Tokenizer.from_json_str(msgspec.json.encode(definition).decode())
    doubts = [spelling_any([*tied, *strays])] if tied or strays else []
    engine = FastEngine(loaded, reference, doubts, lambda text: text and f" {text}")
    if engine.encode([_PROBE])[0].tolist() != reference().encode([_PROBE])[0].tolist():
        raise NoFastEngine("it is not plain BPE on the text as it is given")
    return engine
