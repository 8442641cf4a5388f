"""The same conversation gives the same examples and the same hash, however it is written."""

import csv
import json
import random

import pytest

import tokenloom
from tests.support import dialects, tokens, write_lines

pytestmark = pytest.mark.once

CONVERSATIONS = [dialects.random_conversation(random.Random(seed)) for seed in range(40)]
REFERENCE = list(map(dialects.openai, CONVERSATIONS))
# It prints every part of a message, so that no difference can hide.
REVEALING = (
    "{{ tools | tojson if tools }}{% for m in messages %}<|im_start|>{{ m.role }}\n"
    "{{ m.reasoning_content or '' }}|{{ m.content or '' }}|{{ m.name or '' }}"
    "{% for c in m.tool_calls or [] %}{{ c.function.name }}{{ c.function.arguments | tojson }}"
    "{% endfor %}<|im_end|>{% endfor %}{{ '<|im_start|>assistant\n' if add_generation_prompt }}"
)


def hashes(source):
    return [record.hash() for record in tokenloom.read(source)]


def messages(source):
    return [record.messages for record in tokenloom.read(source)]


def test_the_conversations_have_reasoning_and_parallel_calls():
    replies = [each for own in messages(REFERENCE) for each in own]
    assert any(each.reasoning and each.content and each.tool_calls[2:] for each in replies)


@pytest.mark.parametrize("dialect", dialects.EVERY)
def test_a_dialect_gives_the_examples_that_openais_does(build, templated, dialect):
    rows, tokenizer = list(map(dialect, CONVERSATIONS)), templated(REVEALING)
    store = build(rows, tokenizer=tokenizer)
    assert tokens(store) == tokens(build(REFERENCE, tokenizer=tokenizer))
    assert [each for each in store.findings if each.level != "note"] == []
    assert hashes(rows) == hashes(REFERENCE)
    if dialect in dialects.WITH_CALL_IDS:
        assert messages(rows) == messages(REFERENCE)


@pytest.mark.parametrize("spell", [json.dumps, repr])
@pytest.mark.parametrize("dialect", dialects.EVERY)
def test_it_does_so_from_the_cells_of_a_table(tmp_path, dialect, spell):
    rows = list(map(dialect, CONVERSATIONS))
    with open(tmp_path / "a.csv", "w", newline="", encoding="utf-8") as file:
        writer = csv.DictWriter(file, list({key: None for row in rows for key in row}))
        writer.writeheader()
        for row in rows:
            writer.writerow({k: v if isinstance(v, str) else spell(v) for k, v in row.items()})
    assert hashes(tmp_path / "a.csv") == hashes(REFERENCE)


@pytest.mark.parametrize("to", ["anthropic", "responses"])
def test_what_convert_writes_reads_back_the_same(tmp_path, to):
    source = write_lines(tmp_path / "a.jsonl", REFERENCE)
    tokenloom.convert(source, to=to, out=tmp_path / "b.jsonl")
    assert messages(tmp_path / "b.jsonl") == messages(source)
    assert hashes(tmp_path / "b.jsonl") == hashes(source)
