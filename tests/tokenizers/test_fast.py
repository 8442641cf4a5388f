"""The fast engine against the `tokenizers` library, for every kind that it may serve."""

import json
import math
import random

import pytest

from tests.support import GPT2, ROOT, SMOLLM2, chat, codes, python, vocabularies
from tests.support.vocabularies import SPACE_SCHEMES, added, revealing, splitting
from tokenloom import UsageError
from tokenloom.tokenizers.files import TokenizerFiles
from tokenloom.tokenizers.library import IS_FAST
from tokenloom.tokenizers.loading import load_tokenizer
from tokenloom.tokenizers.splits import PATTERNS

DIGITS = {"type": "Digits", "individual_digits": True}
SPLITS = {name: splitting(*patterns) for name, patterns in PATTERNS.items()}
SPLITS["Qwen 2"]["normalizer"] = {"type": "NFC"}
SPLITS["recombined"] = splitting(
    r"\p{N}{1,2}", PATTERNS["Tekken"][0].replace("|\\p{N}|", "|\\p{N}+|")
)
SPLITS["digits"] = splitting(first=[DIGITS])
SPLITS["GPT-2"] = {}


def load(content):
    tokenizer = load_tokenizer(
        TokenizerFiles("it", {"tokenizer.json": json.dumps(content).encode()})
    )
    tokenizer.expect(math.inf)
    return tokenizer


def mismatches(content, texts):
    tokenizer = load(content)
    assert tokenizer.engine_name.startswith("fastokens")
    ours = tokenizer.encode(texts)
    reference = vocabularies.reference(content)
    # Before 1.0, `encode_batch` also works out offsets, which are not compared.
    encode = getattr(reference, "encode_batch_fast", reference.encode_batch)
    theirs = encode(texts, add_special_tokens=False)
    return [ascii(text) for row, text in enumerate(texts) if ours[row].tolist() != theirs[row].ids]


def odd_texts(count):
    rng = random.Random(0)
    extra = ["<|endoftext|>", "<|im_end|>", "<s>", " responsibilities", "  5", "\n\n7", "▁", "カナ"]
    texts = [vocabularies.odd_text(rng, extra, 14) for _ in range(count)]
    # One character can send a whole text to the reference.
    sure = (text for text in texts if "'ſ" not in text and "\x04" not in text)
    joined = "".join(sure).translate(dict.fromkeys((0x40000, 0x1E5F1, 0xFDD0, 0x301, 0x212B)))
    return [*texts, joined, " " * 20_000 + "a", "a" * 20_000]


@pytest.mark.parametrize("name", SPLITS)
@pytest.mark.slow
def test_every_character_and_odd_text_is_split_as_the_reference_does(name):
    texts = [f"a{c}'s {c}Z'{c}  {c}1{c}\u0301.{c}{c}\n" for c in vocabularies.every_character()]
    assert mismatches(revealing(**SPLITS[name]), texts + odd_texts(10_000))[:9] == []


@pytest.mark.parametrize("name", [GPT2, SMOLLM2, "ignore_merges"])
@pytest.mark.slow
def test_odd_and_long_texts_under_real_merges(name):
    content = vocabularies.from_hub(SMOLLM2 if name == SMOLLM2 else GPT2)
    texts = odd_texts(20_000)
    if name == "ignore_merges":  # It makes a difference once some merges are gone.
        content |= SPLITS["Llama 3"] | {"added_tokens": [added("<|endoftext|>", 50256)]}
        content["model"] |= {
            "type": "BPE",
            name: True,
            "merges": content["model"]["merges"][:30000],
        }
    if name == SMOLLM2:
        texts += [f"{c}1 {c}{c}2  {c}" for c in vocabularies.every_character()]
    assert mismatches(content, texts)[:9] == []


@pytest.mark.slow
def test_threads_change_nothing(monkeypatch):
    """The other tests have one thread. fastokens reads the number once, so this needs a process."""
    monkeypatch.setenv("FASTOKENS_BPE_THREADS", "4")
    monkeypatch.setenv("TOKENIZERS_PARALLELISM", "true")
    script = f"""
from {__name__} import *
for content in vocabularies.from_hub(SMOLLM2), vocabularies.sentencepiece("first"):
    print(mismatches(content, odd_texts(20_000))[:9])
"""
    done = python("-c", script, cwd=ROOT)
    assert done.stdout == "[]\n[]\n", done.stderr


@pytest.mark.parametrize("scheme", SPACE_SCHEMES)
def test_spaces_are_marked_as_the_reference_does(scheme):
    assert mismatches(vocabularies.sentencepiece(scheme), odd_texts(3000))[:9] == []


def test_a_character_may_stand_in_for_its_byte():
    content = vocabularies.sentencepiece("never")
    pieces = content["model"]["vocab"]
    pieces["\t"] = pieces.pop("<0x09>")
    assert mismatches(content, odd_texts(3000))[:9] == []


@pytest.mark.parametrize("merges", [None, [1]])
def test_damaged_merges_are_an_error_that_names_the_tokenizer(merges):
    content = vocabularies.definition()
    content["model"]["merges"] = merges
    with pytest.raises(UsageError, match="cannot load the tokenizer it"):
        load(content)


@pytest.mark.slow
def test_every_character_falls_back_on_bytes_as_in_the_reference():
    texts = [f"{c} the{c}  {c}" for c in vocabularies.every_character()]
    assert mismatches(vocabularies.sentencepiece("first"), texts)[:9] == []


@pytest.mark.parametrize("flags", [["lstrip"], ["rstrip"], ["lstrip", "rstrip"], ["normalized"]])
@pytest.mark.parametrize("kind", ["bytes", "digits"])
def test_added_tokens_take_the_spaces_that_they_do_in_the_reference(flags, kind):
    content = vocabularies.definition(merges=[(" ", " ")], **SPLITS.get(kind, {}))
    content["added_tokens"][-1] |= dict.fromkeys(flags, True)
    assert mismatches(content, odd_texts(3000))[:9] == []


@pytest.mark.parametrize(
    ("change", "reason"),
    [
        (splitting(r"\w+|\W"), "unfamiliar pattern"),
        ({"normalizer": {"type": "Lowercase"}}, "its normalizer is Lowercase"),
        ({"pre_tokenizer": vocabularies.BYTE_LEVEL | {"add_prefix_space": True}}, "prefix space"),
        ({"added_tokens": [added("<s>", 1, single_word=True)]}, "single_word"),
        ({"added_tokens": [added("<s>", 1, rstrip=True), added("\n\n", 259)]}, "take spaces"),
    ],
)
def test_any_other_kind_runs_on_the_reference_and_says_why(change, reason):
    tokenizer = load(vocabularies.definition() | change)
    assert tokenizer.engine_name.startswith("tokenizers")
    assert tokenizer.slowness() is None if IS_FAST else reason in tokenizer.slowness()


@pytest.mark.skipif(IS_FAST, reason="tokenizers 1.x is not slow")
def test_a_slow_engine_is_noted_only_where_the_input_is_large(build, templated):
    tokenizer = templated(None, normalizer={"type": "Lowercase"})
    assert codes(build([{"text": "a"}], tokenizer=tokenizer).findings) == []
    (note,) = build([{"text": "a " * 5000}] * 110, tokenizer=tokenizer).findings
    assert (note.level, note.code) == ("note", "slow-path")
    assert "Lowercase" in note.message
    assert "tokenizers 1.x is faster" in note.message


def test_a_template_that_cannot_be_replayed_is_noted(build):
    template = "{% for m in messages %}{% for c in m.content %}{{ c }}{% endfor %}</s>{% endfor %}"
    (note,) = build([chat("a" * 50_000, "b")] * 21, chat_template=template).findings
    assert (note.code, "--chat-template" in note.message) == ("slow-path", True)


def test_a_large_vocabulary_is_loaded_into_the_fast_engine_only_for_enough_text():
    content = vocabularies.definition()
    content["model"]["vocab"] |= {f"w{n}": 259 + n for n in range(70_000)}
    content["added_tokens"] = content["added_tokens"][:3]
    tokenizer = load_tokenizer(
        TokenizerFiles("it", {"tokenizer.json": json.dumps(content).encode()})
    )
    tokenizer.expect(5000)
    assert (tokenizer.encode(["a"])[0].tolist(), tokenizer.engine_name[:5]) == ([100], "token")
    tokenizer.expect(1e9)
    assert (tokenizer.encode(["a"])[0].tolist(), tokenizer.engine_name[:5]) == ([100], "fasto")


def test_the_digit_rule_is_kept_where_a_merge_has_a_digit():
    tokenizer = load(vocabularies.definition(merges=[("1", "2")], **SPLITS["digits"]))
    assert tokenizer.encode(["12"])[0].tolist() == [52, 53]
