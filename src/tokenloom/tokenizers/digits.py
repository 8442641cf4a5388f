"""Running a tokenizer that splits off every digit first, as SmolLM2's does, without that step.

Where no merge involves an ASCII digit, digits stay single tokens anyway. The step then shows in
only two places: before a digit that follows two whitespace characters, and around a digit outside
ASCII. Cutting the text there, and encoding the parts, gives the same ids ten times as fast.
"""

import re
from itertools import chain

import numpy as np

from tokenloom.core.arrays import Array, offsets_of
from tokenloom.tokenizers.characters import SPACE, WIDE_DIGIT, beyond_ascii, kinds_of
from tokenloom.tokenizers.definitions import Definition, has_flag, merges_of

_ASCII_DIGIT = re.compile("[0-9]")


def can_cut(definition: Definition) -> bool:
    model = definition["model"]
    if model.get("ignore_merges") or has_flag(definition, "lstrip", "rstrip"):
        return False
    if _ASCII_DIGIT.search("".join(chain.from_iterable(merges_of(model)))):
        return False
    # A cut must never fall inside an added token, even one that follows whitespace.
    spellings = [f"  {token['content']}" for token in definition["added_tokens"]]
    return len(cut(spellings)[0]) == len(spellings)


def cut(texts: list[str]) -> tuple[list[str], Array]:
    """The parts of all texts, and each text's first part."""
    bounds = offsets_of([len(text) for text in texts])
    # Most text is ASCII, where comparing bytes is much quicker than looking each character up.
    plain = bytearray().join([text.encode("ascii", "replace") for text in texts])
    letters, (beyond, kinds) = np.frombuffer(plain, np.uint8), beyond_ascii(texts, bounds)
    letters[beyond[kinds == SPACE]] = ord(" ")
    blank = letters <= ord(" ")
    spaced = np.flatnonzero((letters[2:] - ord("0") < 10) & blank[1:-1] & blank[:-2]) + 2
    for back in (1, 2):
        spaced = spaced[kinds_of(letters[spaced - back]) == SPACE]
    wide = beyond[kinds == WIDE_DIGIT]

    cuts = np.unique(np.concatenate([bounds, spaced, wide, wide + 1]))
    owners = np.searchsorted(bounds, cuts[:-1], "right") - 1
    spans = np.stack([owners, cuts[:-1] - bounds[owners], cuts[1:] - bounds[owners]], axis=1)
    parts = [texts[owner][start:stop] for owner, start, stop in spans.tolist()]
    return parts, np.searchsorted(cuts, bounds)
