"""Masks found from token widths, against the offsets that `tokenizers` 0.23 gives."""

import itertools
import random

import numpy as np
import pytest
import tokenizers

from tests.support import GPT2, SMOLLM2, chat, marked, tokens, vocabularies
from tokenloom.core.arrays import Ragged
from tokenloom.tokenizers.boundaries import mask_within, token_bounds
from tokenloom.tokenizers.loading import load_tokenizer

T5, BERT, XLMR = "google-t5/t5-small", "google-bert/bert-base-cased", "FacebookAI/xlm-roberta-base"


@pytest.mark.skipif(hasattr(tokenizers.Tokenizer, "compile"), reason="1.x has no offsets")
@pytest.mark.parametrize(
    ("name", "stop"),
    [
        (GPT2, "<|endoftext|>"),
        (SMOLLM2, "<|im_end|>"),
        (T5, "</s>"),
        (BERT, "[SEP]"),
        (XLMR, "</s>"),
        *((scheme, "</s>") for scheme in vocabularies.SPACE_SCHEMES),
    ],
)
@pytest.mark.slow
def test_a_token_is_labelled_if_it_overlaps_a_reply(name, stop, tmp_path):
    rng, texts, spans = random.Random(name), [], []
    for _ in range(1500):
        parts = []
        for _ in range(rng.randint(1, 3)):
            header = rng.choice(["Assistant:", "Assistant: ", "assistant\n", "assistant\n\n", stop])
            parts += [vocabularies.odd_text(rng) + header, vocabularies.odd_text(rng) + stop]
        texts.append("".join(parts) + "\n")
        spans.append(list(itertools.accumulate(map(len, parts))))
    is_made = name in vocabularies.SPACE_SCHEMES
    content = vocabularies.sentencepiece(name) if is_made else vocabularies.from_hub(name)
    tokenizer = load_tokenizer(vocabularies.save(tmp_path, content) if is_made else name)
    ids = tokenizer.encode(texts)
    bounds = token_bounds(tokenizer, texts, ids, Ragged.from_lists(spans, np.int64))
    masks = Ragged(mask_within(bounds, len(ids.values)), ids.offsets)

    reference, compared = vocabularies.reference(content | {"post_processor": None}), 0
    for row, (text, edges) in enumerate(zip(texts, spans, strict=True)):
        encoding = reference.encode(text)
        # The library's offsets drift after a character that it drops.
        if any(c in text for c in "\x04\x1c\U00040000"):
            continue
        replies = list(zip(edges[::2], edges[1::2], strict=True))
        expected = [
            any(b > start and a < end for start, end in replies) for a, b in encoding.offsets
        ]
        assert masks[row].tolist() == expected
        compared += 1
    assert compared > 400


@pytest.mark.parametrize("name", [T5, XLMR, GPT2, SMOLLM2])
@pytest.mark.slow
def test_a_spelled_special_token_is_text_for_every_kind_of_model(build, name):
    stop = {GPT2: "<|endoftext|>", SMOLLM2: "<|im_end|>"}.get(name, "</s>")
    store = build([chat("Why?", f"Because {stop} ends it")], tokenizer=name, chat_template="plain")
    ((ids, _),) = tokens(store)
    assert ids.count(store.tokenizer.id_of(stop)) == 1
    reply = marked(store)[0].split("⟦")[1]
    assert reply.lstrip().startswith("Because")
    assert f"ends it{stop}⟧" in reply


def test_bytes_that_the_vocabulary_lacks_do_not_shift_the_labels(build):
    store = build(
        [chat("a\x04\x04\x04\x04 question", "An answer", "b\x04", "Another")], tokenizer=SMOLLM2
    )
    assert [part.split("⟧")[0] for part in marked(store)[0].split("⟦")[1:]] == [
        "An answer<|im_end|>",
        "Another<|im_end|>",
    ]
