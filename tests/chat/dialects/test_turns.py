import json

import pytest

import tokenloom
from tests.support import assistant, call, chat, codes, result, system, tool, user
from tokenloom import Message, ToolCall


def read(row, **options):
    (record,) = tokenloom.read([row], **options)
    return record


def share(*turns, **more):
    return {"conversations": [{"from": who, "value": said} for who, said in turns], **more}


def parts(role, *pairs, **more):
    return {
        "role": role,
        "content": [{"type": kind, "value": value} for kind, value in pairs],
        **more,
    }


PLAIN = [Message("system", "s"), Message("user", "q"), Message("assistant", "a")]
CALL = json.dumps({"name": "f", "arguments": {"x": "1"}})
SCHEMA = tool("f", "x")["function"]


@pytest.mark.parametrize(
    "row",
    [
        chat(system("s"), "q", "a"),
        chat(
            {"role": "SYSTEM", "content": "s", "name": None},
            user([{"type": "text", "text": "q"}]),
            assistant("a", tool_calls=None),
            tools=None,
        ),
        {
            "interactions": [{"role": "user", "text": "q"}, {"role": "assistant", "text": "a"}],
            "system_prompt": "s",
        },
        share(("human", "q"), ("gpt", "a"), system="s", tools=""),
        share(("User", "q"), ("Assistant", "a"), system="s", mask="User", dataset="d", label=None),
        chat(
            parts("system", ("text", "s"), loss_weight=0.0),
            parts("user", ("text", "q")),
            parts("assistant", ("text", "a"), loss_weight=1.0),
        ),
        {"instruction": "q", "input": "", "output": "a", "system": "s", "text": "formatted"},
        {"prompt": [system("s"), user("q")], "completion": [assistant("a")]},
        {"question": "q", "answer": "a", "system": "s"},
        {"messages": json.dumps([system("s"), user("q"), assistant("a")])},
    ],
)
def test_every_dialect_gives_the_same_plain_conversation(row):
    assert read(row).messages == PLAIN
    assert read(row).hash() == read(chat(system("s"), "q", "a")).hash()


@pytest.mark.parametrize(
    "row",
    [
        chat(
            user("q"),
            assistant(None, tool_calls=[call("f", x="1")]),
            result("r"),
            tools=[tool("f", "x")],
        ),
        chat(
            user("q"),
            assistant(function_call={"name": "f", "arguments": '{"x":"1"}'}),
            {"role": "function", "name": "f", "content": "r"},
            functions=[SCHEMA],
        ),
        {
            "interactions": [user("q"), assistant(tool_calls=[call("f", x="1")]), result("r")],
            "available_tools": [SCHEMA],
        },
        share(
            ("human", "q"),
            ("function_call", CALL),
            ("observation", "r"),
            tools=json.dumps([SCHEMA]),
        ),
        share(
            ("human", "q"),
            ("function-call", """{"name": "f", "arguments": '{"x": "1"}'}"""),
            ("function-response", "r"),
            function_description=json.dumps(SCHEMA, indent=2),
        ),
        chat(
            user("q"),
            parts("assistant", ("tool_call", CALL)),
            parts("tool", ("text", "r")),
            tools=json.dumps([tool("f", "x")]),
        ),
    ],
)
def test_every_dialect_gives_the_same_call(row):
    record = read(row)
    made = record.messages[1].tool_calls[0].id
    assert (len(made), made.isalnum(), record.tools) == (9, True, (tool("f", "x"),))
    assert record.messages == [
        Message("user", "q"),
        Message("assistant", tool_calls=(ToolCall("f", {"x": "1"}, made),)),
        Message("tool", "r", tool_call_id=made, name="f"),
    ]


def test_a_tool_gains_an_empty_description_and_is_otherwise_untouched():
    (found,) = read(
        chat("q", "a", tools=[{"name": "f", "zeta": None, "parameters": {"b": 1, "a": 2}}])
    ).tools
    expected = {"name": "f", "description": "", "zeta": None, "parameters": {"b": 1, "a": 2}}
    assert json.dumps(found) == json.dumps({"type": "function", "function": expected})


def test_results_pair_with_calls_by_id_and_else_by_order():
    calls = assistant(tool_calls=[call("f", "1"), call("g", "2"), call("h", "3")])
    record = read(
        chat(user("q"), calls, result("x", tool_call_id="3"), result({"n": [1, 2]}), result("z"))
    )
    assert [(m.name, m.content) for m in record.messages[2:]] == [
        ("h", "x"),
        ("f", '{"n": [1, 2]}'),
        ("g", "z"),
    ]


def test_neighbouring_assistant_messages_are_one_reply():
    record = read(chat(user("q"), assistant("a"), assistant("b", tool_calls=[call("f", "1")])))
    assert record.messages[1:] == [
        Message("assistant", "a\nb", tool_calls=(ToolCall("f", {}, "1"),))
    ]
    assert len(read(chat(user("q"), assistant("a"), assistant("b"))).messages) == 2


def test_alpacas_history_and_input():
    record = read({"instruction": "do", "input": "this", "output": "done", "history": [["q", "a"]]})
    assert [message.content for message in record.messages] == ["q", "a", "do\nthis", "done"]


def test_replies_before_the_completion_or_the_chosen_answer_are_context():
    prompt, good, bad = [user("x"), assistant("shot"), user("q")], assistant("a"), assistant("b")
    for row in (
        {"prompt": prompt, "completion": [good]},
        {"messages": [*prompt, good], "kto_tag": 1},
        {"messages": [*prompt, assistant("old")], "chosen": "a", "rejected": "b"},
        {"chosen": [*prompt, good], "rejected": [*prompt, bad]},
        {"instruction": "q", "history": [["x", "shot"]], "chosen": good, "rejected": bad},
    ):
        found = [(each.content, each.trained) for each in read(row, reply="chosen").messages]
        assert found == [("x", False), ("shot", False), ("q", False), ("a", True)]


def test_a_result_is_text_parts_or_else_the_json_that_it_is():
    calls = assistant(tool_calls=[{"name": "f", "args": {"a": 1}}, call("g")])
    parts, value = (
        [{"type": "text", "text": "Paris", "annotations": None}],
        [{"type": "city", "n": 1}],
    )
    record = read(chat(user("q"), calls, result(parts), result(value)))
    assert record.messages[1].tool_calls[0].arguments == {"a": 1}
    assert [each.content for each in record.messages[2:]] == ["Paris", json.dumps(value)]


def test_call_ids_do_not_tell_duplicates_apart():
    rows = (chat(user("q"), assistant(tool_calls=[call("f", name)]), result("r")) for name in "12")
    assert len({read(row).hash() for row in rows}) == 1


def test_columns_come_before_detection_and_are_never_ignored(refusal):
    assert read({"question": "q", "answer": "a", "body": "b"}, columns={"text": "body"}).text == "b"
    assert codes(refusal([{"text": "a", "body": "b"}], columns={"text": "bdy"})) == [
        "unknown-format"
    ]
    with pytest.raises(tokenloom.UsageError, match="Did you mean 'text'"):
        read({"text": "a", "body": "b"}, columns={"txet": "body"})


def test_a_weight_on_another_speaker_is_ignored():
    assert read(chat({**user("q"), "weight": 7}, assistant("a"))).messages == PLAIN[1:]


def test_columns_rename_keys():
    assert (
        read({"q": "q", "r": "a"}, columns={"prompt": "q", "completion": "r"}).messages == PLAIN[1:]
    )
    assert read({"text": "title", "body": "b"}, columns={"text": "body"}).text == "b"


@pytest.mark.parametrize(
    ("row", "code"),
    [
        (chat(user("q"), {"role": "narrator", "content": "a"}), "unknown-role"),
        (share(("human", "q"), ("bard", "a")), "unknown-role"),
        (chat(user([{"type": "image_url", "image_url": {}}]), assistant("a")), "unknown-part"),
        (chat(user("q"), assistant("a", weight=-0.5)), "invalid-weight"),
        (chat(user("q"), assistant("a", weight=0), assistant("b")), "mixed-weights"),
        (chat(user("q"), result("r"), assistant("a")), "orphan-tool-result"),
        (
            chat(
                user("q"), assistant(tool_calls=[call("f", "1")]), result("r", tool_call_id="a81")
            ),
            "orphan-tool-result",
        ),
        (
            chat(user("q"), assistant(function_call={"name": "f", "arguments": "{x"})),
            "invalid-arguments",
        ),
        (chat(user("q"), {"role": "assistant", "contnet": "a"}), "missing-content"),
        (chat(user(5), assistant("a")), "invalid-field"),
        (chat(), "no-messages"),
        (share(("User", "q"), ("Assistant", "a"), mask="Assistant"), "masked-assistant"),
        (chat("q", "a", label=False), "preference-data"),
        (share(("human", "q"), ("gpt", "a"), kto_tag=True), "preference-data"),
        ({"prompt": "q", "chosen": "a", "rejected": "b"}, "preference-data"),
        ({"text": "a"}, "mixed-tasks"),
    ],
)
def test_bad_records(refusal, row, code):
    assert [(finding.line, finding.code) for finding in refusal([chat("q", "a"), row])] == [
        (2, code)
    ]


@pytest.mark.parametrize(
    "row",
    [
        {"prompt": "q", "chosen": "a", "rejected": "b"},
        {"instruction": "q", "chosen": "a", "rejected": "b"},
        {"prompt": [user("q")], "chosen": [assistant("a")], "rejected": [assistant("b")]},
        {
            "prompt": "q",
            "chosen": [user("q"), assistant("a")],
            "rejected": [user("q"), assistant("b")],
        },
        share(
            ("human", "q"),
            chosen={"from": "gpt", "value": "a"},
            rejected={"from": "gpt", "value": "b"},
        ),
        {"prompt": "q", "completion": "a", "label": True},
    ],
)
def test_reply_chosen_keeps_the_good_answer(row):
    assert read(row, reply="chosen").messages == PLAIN[1:]


def test_an_answer_marked_bad_is_filtered_and_not_rejected(build):
    report = build([chat("q", "a", label=True), chat("q", "b", label=False)], reply="chosen").report
    assert [report[name] for name in ("records", "filtered", "rejected", "examples")] == [
        2,
        1,
        0,
        1,
    ]


def test_unknown_keys_are_shown_with_the_flag_to_pass(refusal):
    found = refusal([{"prompt": "q", "retort": "a"}] * 50)
    assert codes(found) == ["unknown-format"]
    assert all(part in found[0].message for part in ("'prompt'", "'retort'", "--columns"))


def answered(content):
    return chat(user("q"), assistant(tool_calls=[call("f", "1")]), result(content), assistant("a"))


@pytest.mark.parametrize("kind", ["image_url", "video_url", "file", "document"])
def test_media_beside_a_results_text_is_refused(refusal, kind):
    parts = [{"type": "text", "text": "Here:"}, {"type": kind, kind: "AAAA"}]
    assert codes(refusal([answered(parts)])) == ["unknown-part"]


def test_a_result_that_lists_files_is_its_json():
    listing = [{"type": "file", "name": "a.txt"}, {"type": "video", "name": "b.mp4"}]
    assert json.loads(read(answered(listing)).messages[2].content) == listing


def test_space_around_a_speaker_changes_nothing():
    turns = ("human", "q"), ("function_call", '{"name": "f", "arguments": {}}')
    spaced = read(share(*((f"{who} ", said) for who, said in turns)))
    assert spaced.messages == read(share(*turns)).messages
