"""The tokens of SMILES: a pattern for one string, and the same rule over a whole column.

Clc1cc[nH]c1  ->  Cl  c  1  c  c  [nH]  c  1
"""

from __future__ import annotations

import re
from dataclasses import dataclass
from functools import partial

import numpy as np
import pyarrow as pa

from tokenloom.core.arrays import Array, Ragged, places_where, ranges, trues_before
from tokenloom.core.errors import BadRecord, quote

_SINGLE = "BCNOSPFIbcnosp*0123456789.()-=#$:/\\~"
_HALOGENS = "Cl", "Br"
_RINGS = [f"%{ring:02}" for ring in range(100)]
_ATOM = r"\[[!-Z\\^-~]+\]"
TOKEN = re.compile(rf"{_ATOM}|Cl|Br|%[0-9]{{2}}|%\([0-9]+\)|->|<-|>>?|[{re.escape(_SINGLE)}]")
COMMON = (
    *_SINGLE,
    *_HALOGENS,
    *("->", "<-", ">", ">>"),
    *_RINGS[10:],
    *(f"[{link}*]" for link in range(1, 17)),
)
"""What every learnt vocabulary has: all but bracket atoms, and BRICS's attachment marks."""

_READABLE = re.compile(f"(?:{TOKEN.pattern})*+")
_SHORT = "", *_SINGLE, *_HALOGENS
_CODES = bytes(_SINGLE.find(chr(byte)) + 1 for byte in range(256))


def fault_in(smiles: str) -> BadRecord | None:
    if not smiles:
        return BadRecord("invalid-smiles", "the SMILES cell is empty")
    read = _READABLE.match(smiles)
    if read is None or (column := read.end()) == len(smiles):
        return None
    return BadRecord(
        "invalid-smiles",
        f"unreadable SMILES at column {column + 1}, {smiles[column]!r}",
        f"The cell is {quote(smiles)}.",
        "An element outside B, C, N, O, S, P, F, Cl, Br and I goes in brackets, as in [Xe].",
    )


@dataclass(frozen=True)
class Lexed:
    """Each string as numbers into `tokens`. One that has a fault is an empty row."""

    codes: Ragged
    tokens: list[str]


def lex(column: pa.StringArray) -> Lexed:
    """Nearly every token is a letter, a halogen, `%12` or a bracket atom, which arrays can find.

    A string that holds anything else goes to the pattern.
    """
    text, offsets = _bytes_of(column)
    # Two spare bytes let any token look that far ahead.
    letters = np.frombuffer(text + b"  ", np.uint8)
    goes_on = np.ones(len(letters), bool)
    goes_on[offsets] = False
    opens, closes = _bracket_atoms(letters, offsets)
    atoms = _spellings(letters, opens, closes + 1).dictionary_encode()
    spelled = [atom.decode(errors="replace") for atom in atoms.dictionary.to_pylist()]
    tokens = [*_SHORT, *_RINGS, *spelled]

    codes = np.frombuffer(text.translate(_CODES), np.uint8)
    codes = codes.astype(np.min_scalar_type(len(tokens)))
    starts_token = np.ones(len(codes), bool)
    for halogen in _HALOGENS:
        at = places_where(partial(np.equal, ord(halogen[1])), letters)
        at = at[goes_on[at] & (letters[at - 1] == ord(halogen[0]))]
        codes[at - 1], starts_token[at] = _SHORT.index(halogen), False
    at = places_where(partial(np.equal, ord("%")), letters)
    tens, ones = letters[at + 1] - ord("0"), letters[at + 2] - ord("0")
    ring = (tens < 10) & (ones < 10) & goes_on[at + 1] & goes_on[at + 2]
    codes[at[ring]] = len(_SHORT) + 10 * tens[ring] + ones[ring]
    starts_token[at[ring] + 1] = starts_token[at[ring] + 2] = False
    first = len(_SHORT) + len(_RINGS)
    own = [n if re.fullmatch(_ATOM, atom) else 0 for n, atom in enumerate(spelled, first)]
    codes[opens] = np.array(own, codes.dtype)[_numbers(atoms)]
    starts_token[ranges(opens + 1, closes - opens)] = False

    places = trues_before(starts_token, offsets)
    lexed = Lexed(Ragged(codes[starts_token], places), tokens)
    odd = np.unique(places.searchsorted(np.flatnonzero(lexed.codes.values == 0), "right") - 1)
    return _by_pattern(lexed, odd, [column[row].as_py() for row in odd.tolist()])


def rare_tokens(column: pa.StringArray) -> set[str]:
    """The tokens beyond `COMMON` in the strings that have no fault, without lexing them all."""
    text, offsets = _bytes_of(column)
    rows = offsets.searchsorted(rare_places(text, offsets), "right") - 1
    witnesses = [column[row].as_py() for row in set(rows.tolist())]
    if any(map(fault_in, witnesses)):
        return rare_tokens(column.filter(lex(column).codes.lengths > 0))
    return {token for smiles in witnesses for token in TOKEN.findall(smiles)}.difference(COMMON)


def rare_places(text: bytes, offsets: Array) -> list[int]:
    """Where each bracket atom first stands, and where any unusual ring number does."""
    letters = np.frombuffer(text, np.uint8)
    opens, closes = _bracket_atoms(letters, offsets)
    kinds = _numbers(_spellings(letters, opens, closes + 1).dictionary_encode())
    firsts = np.flatnonzero(np.diff(np.maximum.accumulate(kinds), prepend=-1))
    return [*opens[firsts].tolist(), *(found.start() for found in re.finditer(rb"%[0(]", text))]


def _numbers(encoded: pa.DictionaryArray) -> Array:
    """Each value's number, which counts up in the order of first appearance."""
    return np.frombuffer(encoded.indices.buffers()[1] or b"", np.int32, len(encoded))


def _bytes_of(column: pa.StringArray) -> tuple[bytes, Array]:
    """All strings end to end, and their offsets."""
    if not len(column):
        return b"", np.zeros(1, np.int64)
    _, bounds, data = column.buffers()
    offsets = np.frombuffer(bounds, np.int32, len(column) + 1, 4 * column.offset).astype(np.int64)
    return bytes(memoryview(data or b"")[offsets[0] : offsets[-1]]), offsets - offsets[0]


def _bracket_atoms(letters: Array, offsets: Array) -> tuple[Array, Array]:
    """Where each `[` is whose next bracket is a `]` of the same string, and where that is."""
    marks = places_where(lambda own: (own | 6) == ord("_"), letters)  # Y, [, ] and _.
    marks = marks[(letters[marks] == ord("[")) | (letters[marks] == ord("]"))]
    opening = letters[marks] == ord("[")
    paired = np.flatnonzero(opening[:-1] & ~opening[1:])
    opens, closes = marks[paired], marks[paired + 1]
    within = closes < offsets[offsets.searchsorted(opens, "right")]
    return opens[within], closes[within]


def _spellings(letters: Array, starts: Array, stops: Array) -> pa.BinaryArray:
    spans = Ragged.from_lengths(letters[ranges(starts, stops - starts)], stops - starts)
    buffers = [None, pa.py_buffer(spans.offsets.astype(np.int32)), pa.py_buffer(spans.values)]
    return pa.Array.from_buffers(pa.binary(), len(spans), buffers)


def _by_pattern(lexed: Lexed, rows: Array, strings: list[str]) -> Lexed:
    if not strings:
        return lexed
    numbers = {token: number for number, token in enumerate(lexed.tokens)}
    tokens, found = list(lexed.tokens), []
    for smiles in strings:
        own = TOKEN.findall(smiles)
        own = own if sum(map(len, own)) == len(smiles) else []
        for token in own:
            if numbers.setdefault(token, len(tokens)) == len(tokens):
                tokens.append(token)
        found.append([numbers[token] for token in own])
    others = Ragged.from_lists(found, np.min_scalar_type(len(tokens)))
    return Lexed(lexed.codes.replace(rows, others), tokens)
