"""Whether transformers gives the same ids as the tokenizer's own file, on a sample."""

from __future__ import annotations

import logging
import tempfile
import warnings
from collections.abc import Iterator, Sequence
from importlib.util import find_spec
from pathlib import Path
from typing import Any

from tokenloom.core.errors import Finding
from tokenloom.tokenizers.base import Tokenizer
from tokenloom.tokenizers.files import DEFINITION

MOST_EXAMPLES, MOST_TOKENS = 1000, 2048

Sample = tuple[str, int, Any]
"""An example's file, line and first ids."""


def can_differ(tokenizer: Tokenizer) -> bool:
    """transformers rebuilds a tokenizer only if a config names its class, or its model's."""
    if tokenizer.main is not tokenizer or DEFINITION not in tokenizer.files.files:
        return False
    return tokenizer.has_own_class and find_spec("transformers") is not None


def compare_with_transformers(tokenizer: Tokenizer, sample: Sequence[Sample]) -> Iterator[Finding]:
    if not sample or (theirs := _loaded(tokenizer)) is None:
        return
    # Those of `add_tokens` are not in the model's config, from which transformers takes its own.
    size, by_id = len(theirs), sorted(tokenizer.special.items(), key=lambda pair: pair[1])
    theirs.add_tokens([token for token, number in by_id if number >= size], special_tokens=True)
    texts = [tokenizer.decode(ids) for _, _, ids in sample]
    ours = tokenizer.encode(texts)
    encoded = theirs(texts, add_special_tokens=False, verbose=False)["input_ids"]
    if differing := [row for row, ids in enumerate(encoded) if ids != ours[row].tolist()]:
        message = (
            f"transformers gives other ids than {DEFINITION} on {len(differing):,} of the first "
            f"{len(sample):,} examples\nIts {type(theirs).__name__} rebuilds the tokenizer. If you "
            "will serve the model through it, pass that tokenizer instead:\n"
            f"the object AutoTokenizer.from_pretrained({tokenizer.name!r}), or a folder that its "
            "save_pretrained wrote."
        )
        file, line, _ = sample[differing[0]]
        yield Finding("warning", "tokenizer-mismatch", file, line, message, len(differing))


def _loaded(tokenizer: Tokenizer) -> Any:
    """None if transformers cannot load it, and so will not be what serves it."""
    logger = logging.getLogger("transformers")
    logger.addFilter(silence := lambda _: False)  # Without torch, importing it says so.
    try:
        with tempfile.TemporaryDirectory() as folder, warnings.catch_warnings(action="ignore"):
            import transformers

            tokenizer.files.write(Path(folder))
            return transformers.AutoTokenizer.from_pretrained(folder, trust_remote_code=False)
    except Exception:
        return None
    finally:
        logger.removeFilter(silence)
