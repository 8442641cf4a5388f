"""The alphabet in which byte-level vocabularies spell the 256 bytes."""

import numpy as np

from tokenloom.core.arrays import Array, Ragged
from tokenloom.tokenizers.characters import code_points

_PRINTABLE = {*range(0x21, 0x7F), *range(0xA1, 0xAD), *range(0xAE, 0x100)}
_OTHERS = [byte for byte in range(256) if byte not in _PRINTABLE]
ALPHABET = [chr(byte if byte in _PRINTABLE else 256 + _OTHERS.index(byte)) for byte in range(256)]
_BYTES = {ord(letter): byte for byte, letter in enumerate(ALPHABET)}


def bytes_of(piece: str) -> bytes:
    """An added token may be spelled outside the alphabet, and is then its own text."""
    try:
        return piece.translate(_BYTES).encode("latin-1")
    except UnicodeEncodeError:
        return piece.encode(errors="replace")


def characters_started(pieces: list[str]) -> Array:
    """For each piece, how many of its bytes are the first of a UTF-8 character."""
    continuations = [ord(letter) for letter in ALPHABET[0x80:0xC0]]
    starts = ~np.isin(code_points("".join(pieces)), continuations)
    return Ragged.from_lengths(starts, [len(piece) for piece in pieces]).sums().astype(np.int32)
