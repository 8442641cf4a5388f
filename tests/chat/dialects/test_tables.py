"""Dialects of a few columns, and lists of messages that have to be found."""

import json

import pytest

import tokenloom
from tests.support import assistant, chat, codes, system, user

pytestmark = [pytest.mark.once, pytest.mark.filterwarnings("ignore::tokenloom.TokenloomWarning")]

TALK = [user("q"), assistant("a")]


def same(row, other, **options):
    (one,), (two,) = tokenloom.read([row], **options), tokenloom.read([other])
    return (one.messages, one.hash()) == (two.messages, two.hash())


@pytest.mark.parametrize(
    ("row", "expected"),
    [
        ({"instruction": "q", "context": "c", "response": "a"}, chat("q\nc", "a")),
        ({"instruction": "q", "context": "", "response": "a"}, chat("q", "a")),
        ({"system_prompt": "s", "question": "q", "response": "a"}, chat(system("s"), "q", "a")),
        ({"query": "q", "response": "a", "history": [["x", "y"]]}, chat("x", "y", "q", "a")),
        ({"query": "q", "response": "a", "history": "[('x', 'y')]"}, chat("x", "y", "q", "a")),
        ({"prompt": repr(TALK[:1]), "completion": json.dumps(TALK[1:])}, chat("q", "a")),
        ({"prompt": "Write a chat.", "completion": repr(TALK)}, chat("Write a chat.", repr(TALK))),
        ({"prompt": f"{TALK} Go on.", "completion": "a"}, chat(f"{TALK} Go on.", "a")),
        ({"prompt": repr(TALK), "completion": "Good."}, chat(repr(TALK), "Good.")),
        ({"question": "q", "answer": repr(TALK[1:])}, chat("q", repr(TALK[1:]))),
        ({"input": "q", "output": repr(TALK[:1])}, chat("q", repr(TALK[:1]))),
        ({"input": TALK[:1], "output": 0}, chat("q", "0")),
        ({"question": "q", "answer": 2.5}, chat("q", "2.5")),
        (chat(user("q"), assistant(42)), chat("q", "42")),
        ({"conversation": [{"assistant": "a", "human": "q"}] * 2}, chat("q", "a", "q", "a")),
        ({"id": 1, "dialog": TALK, "gold": TALK[1:]}, chat("q", "a")),
    ],
)
def test_a_row_is_the_conversation_that_it_means(row, expected):
    assert same(row, expected)


def test_messages_under_any_key_come_with_a_note(build):
    (note,) = build([{"traj": TALK}] * 2).findings
    assert (note.code, note.count, "'traj'" in note.message) == ("found-messages", 2, True)


def test_keys_in_capitals_outrank_a_guess(build):
    assert build([{"Prompt": TALK[:1], "Chosen": "a", "Rejected": "b"}]).task == "preference"


def test_a_document_beside_a_question_stays_a_document(build):
    assert build([{"text": "t", "query": "q", "response": "a"}]).task == "text"
    assert build([{"content": "t", "output": [{"name": "Ann", "role": "CEO"}]}]).task == "text"
    assert build([{"input_ids": [1, 2], "input": TALK[:1], "output": "a"}]).task == "tokens"


@pytest.mark.parametrize(
    ("row", "flag"),
    [
        ({"before": TALK, "after": TALK}, "messages=before"),
        (
            {"custom_id": 1, "body": {"request": {"messages": TALK}}},
            "messages=body.request.messages",
        ),
        (
            {"log": {"contents": [{"role": m["role"], "parts": [m["content"]]} for m in TALK]}},
            "contents=log.contents",
        ),
        ({"promt": "q", "completion": "a"}, "prompt=promt"),
    ],
)
def test_the_way_in_that_an_error_gives_leads_in(refusal, row, flag):
    (error,) = refusal([row])
    assert (error.code, f"--columns {flag}" in error.message) == ("unknown-format", True)
    assert same(row, chat("q", "a"), columns=dict([flag.split("=")]))


@pytest.mark.parametrize(
    "row", [user("q") | {"conversation_id": 1}, {"type": "user", "message": user("q")}]
)
def test_one_message_a_row_is_called_that(refusal, row):
    assert "one message" in refusal([row])[0].message


def test_a_rejected_answer_alone_is_never_trained(refusal):
    assert codes(refusal([{"rejected": TALK}], reply="chosen")) == ["unknown-format"]


@pytest.mark.parametrize(
    ("row", "level"),
    [
        ({"role": "user", "text": "Hi"}, "warning"),
        ({"speaker": "Ann", "text": "Hi"}, "warning"),
        ({"conversation_id": 7, "content": "Hi"}, "warning"),
        ({"type": "tool_call", "content": "Hi"}, "warning"),
        ({"event": "start", "content": "Hi"}, "warning"),
        ({"author": "Assistant", "content": "Hi"}, "warning"),
        ({"author": "Ann", "type": "essay", "content": "Hi"}, "note"),
    ],
)
def test_messages_and_events_are_not_taken_for_documents_in_silence(build, row, level):
    (found,) = build([row]).findings
    assert (found.level, "one message" in found.message) == (level, level == "warning")
