"""The fast engine on Mistral's vocabularies, against mistral-common."""

import math
import random

import pytest

from tests.support import vocabularies
from tokenloom.tokenizers.loading import load_tokenizer

mistral = pytest.importorskip("mistral_common.tokens.tokenizers.mistral")


@pytest.mark.parametrize("version", ["v1", "v3", "v7", "tekken"])
@pytest.mark.slow
def test_every_character_and_odd_text(version):
    rng = random.Random(0)
    extra = [
        "[INST]",
        "<s>",
        "▁",
        " " * 7,
        " " * 16,
        "[REFERENCE_DOC_1]",
        "<0x41>",
        " unbelievably",
    ]
    texts = [vocabularies.odd_text(rng, extra, 14) for _ in range(10_000)]
    texts += [f"a{' ' * count}b{' ' * count}" for count in range(70)]
    if version in ("v3", "tekken"):
        texts += [f"a{c}'s {c}Z  {c}1{c}\u0301.{c}{c}\n" for c in vocabularies.every_character()]
    tokenizer = load_tokenizer(f"mistral:{version}")
    tokenizer.expect(math.inf)
    assert tokenizer.engine_name.startswith("fastokens")
    make = mistral.MistralTokenizer
    made = make.v3(is_tekken=True) if version == "tekken" else getattr(make, version)()
    encode, ours = made.instruct_tokenizer.tokenizer.encode, tokenizer.encode(texts)
    wrong = [t for n, t in enumerate(texts) if ours[n].tolist() != encode(t, bos=False, eos=False)]
    assert list(map(ascii, wrong[:9])) == []
