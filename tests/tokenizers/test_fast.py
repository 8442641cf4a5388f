"""The fast engine against the `tokenizers` library, for every kind that it may serve."""

import json
import random
import unicodedata

import pytest
import tokenizers

from tests.support import GPT2, SMOLLM2, vocabularies
from tokenloom.tokenizers.files import TokenizerFiles
from tokenloom.tokenizers.loading import load_tokenizer
from tokenloom.tokenizers.splits import PATTERNS


def load(content):
    return load_tokenizer(TokenizerFiles("test", {"tokenizer.json": json.dumps(content).encode()}))


def splitting(pattern):
    split = {
        "type": "Split",
        "pattern": {"Regex": pattern},
        "behavior": "Isolated",
        "invert": False,
    }
    steps = [split, {**vocabularies.BYTE_LEVEL, "use_regex": False}]
    return {"pre_tokenizer": {"type": "Sequence", "pretokenizers": steps}}


def kind(name):
    if name in (GPT2, SMOLLM2):
        return vocabularies.from_hub(name)
    content = vocabularies.from_hub(GPT2) | splitting(PATTERNS[name])
    content["added_tokens"] = [vocabularies.added("<|endoftext|>", 50256)]
    if name == "Qwen 2":
        return content | {"normalizer": {"type": "NFC"}}
    # With some merges gone, `ignore_merges` makes a difference.
    content["model"] |= {
        "type": "BPE",
        "ignore_merges": True,
        "merges": content["model"]["merges"][:30000],
    }
    return content


def mismatches(content, texts):
    tokenizer = load(content)
    assert tokenizer.engine_name.startswith("fastokens")
    ours = tokenizer.encode(texts)
    reference = vocabularies.reference(content)
    # Before 1.0, `encode_batch` also works out offsets, which are not compared.
    encode = getattr(reference, "encode_batch_fast", reference.encode_batch)
    theirs = encode(texts, add_special_tokens=False)
    return [text for row, text in enumerate(texts) if ours[row].tolist() != theirs[row].ids]


every_kind = pytest.mark.parametrize("name", [GPT2, SMOLLM2, *PATTERNS])


@every_kind
@pytest.mark.slow
def test_odd_and_long_texts(name):
    rng = random.Random(0)
    extra = ["<|endoftext|>", "<|im_end|>", " responsibilities", "  5", "\n\n7"]
    texts = [vocabularies.odd_text(rng, extra, 14) for _ in range(20_000)]
    texts += [
        "".join(texts).replace("\x04", "").replace("\U00040000", ""),
        " " * 20_000 + "a",
        "a" * 20_000,
    ]
    assert mismatches(kind(name), texts) == []


@every_kind
@pytest.mark.slow
def test_every_character(name):
    points = [*range(0xD800), *range(0xE000, 0x33500), *range(0xE0000, 0xE0200)]
    # The two versions of the library themselves order a few of the newest accents differently.
    differs = name == "Qwen 2" and hasattr(tokenizers.Tokenizer, "compile")
    characters = [
        c for c in map(chr, points) if not differs or unicodedata.category(c) not in ("Mn", "Cn")
    ]
    texts = [f"{c}'s {c}'d  {c}1{c}\u0301 {c}{c}2" for c in characters]
    found = mismatches(kind(name), texts)
    assert [ascii(text[0]) for text in found] == []


@pytest.mark.parametrize(
    "change",
    [
        splitting(r"\w+|\W"),
        {"normalizer": {"type": "Lowercase"}},
        {"pre_tokenizer": {**vocabularies.BYTE_LEVEL, "add_prefix_space": True}},
        {"added_tokens": [vocabularies.added("<s>", 1, lstrip=True)]},
    ],
)
def test_any_other_kind_runs_on_the_reference(change):
    assert load(vocabularies.definition() | change).engine_name.startswith("tokenizers")


def test_the_digit_rule_is_kept_where_a_merge_has_a_digit():
    steps = [{"type": "Digits", "individual_digits": True}, vocabularies.BYTE_LEVEL]
    splits = {"type": "Sequence", "pretokenizers": steps}
    tokenizer = load(vocabularies.definition(merges=[("1", "2")], pre_tokenizer=splits))
    assert tokenizer.encode(["12"])[0].tolist() == [52, 53]
