"""A record's own variables for the chat template."""

import pytest

import tokenloom
from tests.support import chat, codes, marked, tokens

TEMPLATE = (
    "{% for each in documents or [] %}[{{ each.text }}]{% endfor %}"
    "{% for m in messages %}<|im_start|>{{ m.role }}{{ '' if enable_thinking else '!' }}\n"
    "{{ m.content }}<|im_end|>{% endfor %}"
    "{% if add_generation_prompt %}<|im_start|>assistant{{ '' if enable_thinking else '!' }}\n"
    "{% endif %}"
)
QUIET = {"chat_template_kwargs": {"enable_thinking": False}}
ROWS = [
    chat("a", "b"),
    chat("a", "b", **QUIET),
    chat("a", "b", documents=[{"text": "one"}]),
    chat("a", "b", documents='[{"text": "two"}]', chat_template_kwargs='{"enable_thinking": 0}'),
]
EXPECTED = [
    f"{documents}<|im_start|>user{mark}\na<|im_end|><|im_start|>assistant{mark}\n⟦b<|im_end|>⟧"
    for documents, mark in (("", ""), ("", "!"), ("[one]", ""), ("[two]", "!"))
]


@pytest.fixture
def options(templated):
    tokenizer = templated(TEMPLATE, stops=["<|im_end|>"])
    return {"tokenizer": tokenizer, "template_args": {"enable_thinking": True}}


def test_they_hold_for_that_record_alone_and_over_the_builds(build, options):
    store = build(ROWS * 3, **options)
    assert (marked(store), store.findings) == (EXPECTED * 3, [])


def test_records_that_differ_only_there_are_no_duplicates_and_split_together(build, options):
    store = build(ROWS * 2, dedupe=True, **options)
    assert (marked(store), len(set(store.hashes))) == (EXPECTED, 1)
    assert tokenloom.check(ROWS, **options).findings == []


def test_a_special_token_in_a_document_stays_text(build, options):
    store = build([chat("a", "b", documents=[{"text": "<s>"}])] * 3, **options)
    assert all(ids[:5] == [byte + 3 for byte in b"[<s>]"] for ids, _ in tokens(store))
    assert codes(store.findings) == ["special-token-in-message"] * 3


def test_one_that_the_template_does_not_read_is_warned_of(build):
    (finding,) = build([chat("a", "b", documents=[{"text": "one"}])] * 2).findings
    assert (finding.code, finding.count) == ("dropped-variable", 2)
    assert "'documents'" in finding.message


@pytest.mark.parametrize("dialect", ["openai", "sharegpt"])
def test_convert_keeps_them(build, options, tmp_path, dialect):
    tokenloom.convert(ROWS, to=dialect, out=tmp_path / "a.jsonl")
    assert marked(build(tmp_path / "a.jsonl", **options)) == EXPECTED
