import json
import random

import pytest

import tokenloom
from tests.support import assistant, call, chat, real_data, system, tool, user, write_lines
from tests.support.stores import REWRITING
from tests.support.wording import edited, jaccard, prose, removals

pytestmark = pytest.mark.once


def test_exact_duplicates_are_those_that_a_build_leaves_out(stored, build):
    rows = [chat(*said) for said in ("ab", "abcd", "ab", "Ab", "abcd", "ab")]
    view = tokenloom.select(stored(rows, chat_template=REWRITING, shard_bytes=90), dedupe="exact")
    assert removals(view, "line", "match_line", "similarity") == [(3, 1, 1), (5, 2, 1), (6, 1, 1)]
    assert view.lines.tolist() == build(rows, chat_template=REWRITING, dedupe=True).lines.tolist()


@pytest.mark.parametrize(
    ("rows", "options"),
    [
        ([{"prompt": "p", "chosen": c, "rejected": r} for c, r in ("ab", "ac", "ba", "ac")], {}),
        ([{"text": "t", "label": label} for label in "abcb"], {"task": "classification"}),
        ([{"prompt_ids": [5], "completion_ids": [n]} for n in (6, 7, 8, 7)], {}),
        ([{"smiles": each} for each in ("CCO", "CCN", "CCC", "CCN")], {"tokenizer": "smiles"}),
    ],
)
def test_records_of_one_prompt_are_not_duplicates(stored, rows, options):
    view = tokenloom.select(stored(rows, **options), dedupe="exact")
    assert removals(view, "line", "match_line") == [(4, 2)]


def test_the_first_of_near_duplicates_stays_and_every_match_is_kept(stored):
    first, other = prose(0, 200), prose(1, 200)
    near = edited(first, 1, random.Random(0))
    texts = [other, first, near, first.upper() + "!", near, "...", "!!!", "a b", "a c"]
    view = tokenloom.select(stored([{"text": each} for each in texts]), dedupe="near")
    assert removals(view, "line", "reason", "match_line") == [
        (line, "near-duplicate", 2) for line in (3, 4, 5)
    ]
    alike = pytest.approx(jaccard(first, near), abs=0.05)
    assert view.removed["similarity"].to_pylist() == [alike, 1, alike]
    assert view.selections[-1]["removed"] == {"duplicate": 0, "near-duplicate": 3}


def test_a_chain_of_small_edits_is_not_removed_whole(stored):
    own = prose(0, 400).split()
    texts = [" ".join(own[at : at + 100]) for at in range(0, 300, 4)]
    view = tokenloom.select(stored([{"text": each} for each in texts]), dedupe="near")
    assert 15 <= len(view) <= 40
    for line, match in removals(view, "line", "match_line"):
        assert match in view.lines
        assert jaccard(texts[line - 1], texts[match - 1]) > 0.65


@pytest.mark.parametrize("count", [4, 60])
def test_the_template_the_tools_and_a_system_prompt_do_not_count(stored, count):
    tools = [tool(f"tool_{n}", *prose(n, 20).split()) for n in range(3)]
    template = "{{ tools | tojson }}" + REWRITING.replace("<|im_start|>", f"<|im_start|>{'w ' * 9}")
    rows = [
        chat(system(prose("system", 600)), prose(n, 9), prose(-n - 1, 9), tools=tools)
        for n in range(count)
    ]
    rows.append(chat(system(prose("system", 600)), prose(1, 9) + "?", prose(-2, 9), tools=tools))
    if count == 4:
        template = "chatml"
        rows = [row | {"tools": []} for row in rows]
    view = tokenloom.select(stored(rows, chat_template=template), dedupe="near")
    assert removals(view, "line", "match_line") == [(count + 1, 2)]


def test_a_rare_system_prompt_tells_records_apart_and_a_common_one_does_not(stored):
    def asked(passage, question):
        return chat(system(passage), question, "It is about looms.")

    rows = [asked(prose(n % 2, 99), prose(n + 9)) for n in range(30)]
    rows += [asked(prose(n + 50, 99), "What is the passage about?") for n in range(2)]
    rows += [
        asked(prose(1, 99), prose(9)),
        asked(prose(50, 99) + " End.", "What is the passage about"),
    ]
    view = tokenloom.select(stored(rows), dedupe="near")
    assert removals(view, "line", "match_line") == [(33, 1), (34, 31)]


def test_reasoning_and_calls_count(build, tmp_path):
    def acting(thought, query):
        reply = assistant(reasoning_content=thought, tool_calls=[call("f", query=[query])])
        return chat(user("Go."), reply, tools=[tool("f")])

    rows = [acting(prose(a), prose(b)) for a, b in ((0, 1), (0, 2), (3, 1))]
    rows.append(acting(prose(0), prose(1) + "\n"))
    view = tokenloom.select(build(write_lines(tmp_path / "a.jsonl", rows)), dedupe="near")
    assert removals(view, "line", "match_line") == [(4, 1)]


def test_short_records_are_not_alike_by_chance(build, tmp_path):
    source = write_lines(tmp_path / "a.txt", map(str, range(150_000)))
    assert len(tokenloom.select(build(source, workers=1), dedupe="near", threshold=0.6)) == 150_000


def test_the_threshold_decides(stored):
    rng = random.Random(0)
    texts = [prose(n, 300) for n in range(30)]
    texts += [edited(text, 16, rng) for text in texts]
    assert all(0.7 < jaccard(texts[n], texts[n + 30]) < 0.78 for n in range(30))
    store = stored([{"text": each} for each in texts])
    assert [len(tokenloom.select(store, dedupe="near", threshold=t)) for t in (0.55, 0.92)] == [
        30,
        60,
    ]


@pytest.mark.slow
def test_against_exact_jaccard_on_real_data_with_planted_edits(build, tmp_path):
    rows = map(json.loads, real_data("chat/gsm8k_train.jsonl").read_text("utf-8").splitlines())
    texts, rng = [f"{row['question']} {row['answer']}" for row in rows], random.Random(0)
    originals = rng.sample(range(len(texts)), 3000)
    first = len(texts)
    texts += [edited(texts[n], rng.choice([1, 1, 2, 3, 5, 8, 12, 20]), rng) for n in originals]
    store = build(write_lines(tmp_path / "a.jsonl", [{"text": each} for each in texts]))
    removed = dict(removals(tokenloom.select(store, dedupe="near"), "line", "match_line"))
    close = [at for at, n in enumerate(originals, first) if jaccard(texts[at], texts[n]) >= 0.9]
    found = sum(at + 1 in removed for at in close)
    unlike = sum(jaccard(texts[a - 1], texts[b - 1]) < 0.6 for a, b in removed.items())
    print(f"{found} of {len(close)} found, {unlike} of {len(removed)} unlike")
    assert len(close) > 500
    assert found >= 0.99 * len(close)
    assert unlike <= 0.002 * len(removed)


def test_near_duplicates_are_refused_where_words_say_too_little(build):
    with pytest.raises(tokenloom.UsageError, match="--dedupe exact"):
        tokenloom.select(build([{"smiles": "CCO"}], tokenizer="smiles"), dedupe="near")
