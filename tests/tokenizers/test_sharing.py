"""Texts that share their beginnings, against each encoded by itself."""

import json
import random
from itertools import accumulate

import pytest

from tests.support import chat, vocabularies
from tests.support.stores import REWRITING
from tokenloom.tokenizers.fast import FastEngine
from tokenloom.tokenizers.files import TokenizerFiles
from tokenloom.tokenizers.loading import load_tokenizer
from tokenloom.tokenizers.sharing import SharingEncoder

MERGES = [(" ", " "), ("\n", "\n"), (" ", "a"), ("t", "h"), ("<", "|")]
TAKING = vocabularies.definition(merges=MERGES)
TAKING["added_tokens"][-1]["rstrip"] = True
KINDS = {
    "bytes": vocabularies.definition(merges=MERGES),
    "NFC": vocabularies.definition(merges=MERGES, normalizer={"type": "NFC"}),
    "rstrip": TAKING,
    **{scheme: vocabularies.sentencepiece(scheme) for scheme in vocabularies.SPACE_SCHEMES},
}


def load(content):
    return load_tokenizer(TokenizerFiles("it", {"tokenizer.json": json.dumps(content).encode()}))


def rewritten(rng):
    """One conversation's texts and spans. A reply may be written otherwise once it is history."""
    history = rng.choice(["", "<s>", "a"])
    for _ in range(rng.randint(1, 6)):
        question, reply, other = (vocabularies.odd_text(rng, ["<|im_"], 5) for _ in range(3))
        prompt = f"{history}<|im_start|>{question}<|im_end|>\n<|im_start|>"
        ending = rng.choice(["<|im_end|>", "</s>"])
        yield f"{prompt}{reply}{ending}", list(accumulate([len(prompt), len(reply + ending)]))
        kept = prompt if rng.random() < 0.8 else prompt[: rng.randint(0, len(prompt))]
        history = f"{kept}{rng.choice([reply, other])}<|im_end|>{rng.choice(['', ' ', 'a'])}"


@pytest.mark.parametrize("kind", KINDS)
def test_ids_and_spans_are_those_of_each_text_alone(kind):
    rng = random.Random(kind)
    rows = [(*each, group) for group in range(300) for each in rewritten(rng)]
    texts, spans, groups = map(list, zip(*rows, strict=True))
    encoder = SharingEncoder(load(KINDS[kind]))
    ids, bounds = encoder.encode(texts, spans, groups)
    reference = vocabularies.reference(KINDS[kind]).encode_batch(texts, add_special_tokens=False)
    assert [ids[row].tolist() for row in range(len(ids))] == [each.ids for each in reference]
    assert bounds.tolist() == encoder.encode(texts, spans, range(len(texts)))[1].tolist()


def test_what_examples_share_is_encoded_once(build, monkeypatch):
    given, encode = [], FastEngine.encode
    monkeypatch.setattr(FastEngine, "encode", lambda *args: given.extend(args[1]) or encode(*args))
    turns = [f"{word}{number}." for number in range(12) for word in ("question", "answer")]
    assert len(build([chat(*turns)], chat_template=REWRITING)) == 12
    assert max("".join(given).count(turn) for turn in turns) <= 2
