"""What is particular to one vendor's shape, or to one way of writing calls."""

import json

import pytest

import tokenloom
from tests.support import assistant, call, chat, codes, real_data, result, system, tool, user

pytestmark = [pytest.mark.once, pytest.mark.filterwarnings("ignore::tokenloom.TokenloomWarning")]

USE = {"type": "tool_use", "id": "t1", "name": "f", "input": {}}
SIGNED = {"text": "a", "thoughtSignature": "x"}
IMAGE, DOCUMENT = ({"content": [{"type": kind}]} for kind in ("image", "document"))


def turns(row, **options):
    (record,) = tokenloom.read([row], **options)
    return [(each.role, each.content) for each in record.messages]


def content(role, *parts):
    return {"role": role, "parts": list(parts)}


def blocks(thought):
    return chat("q", assistant([thought, {"type": "text", "text": "a"}]))


def reasoned(**item):
    return {"input": "q", "output": [{"type": "reasoning", **item}, assistant("a")]}


def steps(*listed):
    return {"schema_version": "ATIF-v1.7", "steps": [{"source": "user", "message": "q"}, *listed]}


def test_text_beside_anthropics_results_is_a_turn_after_them(build):
    answer = {"type": "tool_result", "tool_use_id": "t1", "is_error": True}
    said = {"type": "text", "text": "Go on.", "cache_control": {"type": "ephemeral"}}
    row = chat("q", assistant([USE]), user([answer, said]), assistant("a"), tools=[tool("f")])
    assert turns(row)[2:] == [("tool", ""), ("user", "Go on."), ("assistant", "a")]
    (unread,) = build([row]).findings
    assert all(
        f"'messages[].content[].{k}'" in unread.message for k in ("is_error", "cache_control")
    )


@pytest.mark.parametrize(
    ("row", "reasoning"),
    [
        (blocks({"type": "redacted_thinking", "data": "x"}), ""),
        (blocks({"type": "thinking", "thinking": "", "signature": "x"}), ""),
        (reasoned(summary=[], encrypted_content="x"), ""),
        (reasoned(summary=[{"text": "s"}, {"text": "t"}]), "s\n\nt"),
        ({"contents": [content("user", "q"), content("model", SIGNED)]}, ""),
    ],
)
def test_reasoning_that_the_file_hides_is_counted(build, row, reasoning):
    (record,) = tokenloom.read([row])
    assert [(m.content, m.reasoning) for m in record.messages] == [("q", ""), ("a", reasoning)]
    (found,) = (each for each in build([row] * 3).findings if each.code == "hidden-reasoning")
    assert (found.level, found.count) == ("warning", 3)


@pytest.mark.parametrize(
    "row",
    [
        chat(user([{"type": "image", "source": {}}]), assistant("a")),
        chat("q", assistant([USE]), user([{"type": "tool_result", **IMAGE}])),
        chat("q", assistant([USE]), user([{"type": "tool_result", **DOCUMENT}])),
        {"input": [user([{"type": "input_image", "image_url": "a.png"}])], "output": "a"},
        {"contents": [content("user", {"inline_data": {"data": ""}}), content("model", "a")]},
        steps({"source": "agent", "message": "a", "observation": {"results": [IMAGE]}}),
    ],
)
def test_an_image_makes_a_bad_record(refusal, row):
    (error,) = refusal([row])
    assert "holds only text" in error.message


def test_a_response_needs_its_request_and_all_of_its_history(build, refusal):
    output = [assistant([{"type": "refusal", "refusal": "No."}], type="message")]
    assert codes(refusal([{"output": output, "text": {"format": {}}}])) == ["missing-content"]
    row = {
        "input": "q",
        "output": output,
        "text": {"format": {}},
        "tools": [{"type": "web_search"}],
    }
    assert turns(row) == [("user", "q"), ("assistant", "No.")]
    (note,) = build([row]).findings
    assert (note.level, "'tools[].web_search'" in note.message) == ("note", True)
    for more in {"previous_response_id": "r"}, {"incomplete_details": {"reason": "length"}}:
        assert [each.level for each in build([row | more]).findings] == ["warning"]


def test_geminis_results_pair_by_name_and_its_first_candidate_is_the_reply():
    calls = [{"functionCall": {"name": name}} for name in "fg"]
    answers = {"g": {"result": [1]}, "f": {"output": "x", "error": "y"}}
    results = [{"functionResponse": {"name": k, "response": v}} for k, v in answers.items()]
    row = {
        "contents": [
            {"parts": [{"text": "q"}]},
            content("model", *calls),
            content("user", *results),
        ],
        "candidates": [{"content": content("model", {"text": "a"})}],
    }
    (record,) = tokenloom.read([row])
    f, g = (each.id for each in record.messages[1].tool_calls)
    assert [(each.tool_call_id, each.content) for each in record.messages[2:]] == [
        (g, "[1]"),
        (f, json.dumps(answers["f"])),
        ("", "a"),
    ]


def test_atifs_copied_and_scripted_steps_get_no_labels():
    seen = {"observation": {"results": [{"content": "$ ls"}, {"content": "a.txt"}]}}
    row = steps(
        {"source": "agent", "message": "old", "is_copied_context": True, **seen},
        {"source": "agent", "message": "scripted", "llm_call_count": 0, **seen},
        {"source": "agent", "message": "new", "is_copied_context": False},
    )
    (record,) = tokenloom.read([row])
    assert [each.content for each in record.messages if each.trained] == ["new"]
    assert turns(row)[1:3] == [("assistant", "old"), ("user", "$ ls\na.txt")]


def test_hermes_calls_stay_text_unless_a_result_answers_one(refusal):
    written = "<tool_call>\n{'arguments': {'x': 1}, 'name': 'f'}\n</tool_call>"
    assert turns(chat("q", written))[1] == ("assistant", written)
    (record,) = tokenloom.read(
        [chat(user("q"), assistant(written), result("r"), assistant(written))]
    )
    assert [m.tool_calls[0].arguments for m in record.messages[1::2]] == [{"x": 1}] * 2
    broken = chat(user("q"), assistant("<tool_call>{'name'}</tool_call>"), result("r"))
    assert codes(refusal([broken])) == ["invalid-json"]
    unclosed = chat(user("q"), assistant(f"{written}<tool_call>{{}}"), result("r"))
    assert codes(refusal([unclosed])) == ["invalid-field"]


def test_hermes_results_pair_by_the_names_in_them():
    calls = "".join(f'<tool_call>{{"name": "{name}"}}</tool_call>' for name in "fg")
    results = "".join(f'<tool_response>{{"name": "{name}"}}</tool_response>' for name in "gf")
    (record,) = tokenloom.read([chat(user("q"), assistant(calls), result(results))])
    assert [each.name for each in record.messages[2:]] == ["g", "f"]


def test_a_result_of_zero_is_not_empty():
    answer = {"from": "human", "content": [{"type": "tool_result", "content": 0}]}
    assert turns(chat("q", assistant([USE]), answer))[2] == ("tool", "0")


@pytest.mark.parametrize("to", ["anthropic", "responses"])
@pytest.mark.parametrize(
    "row",
    [
        chat(user("q"), assistant("a", weight=0.5)),
        chat(user("q") | {"name": "Ann"}, assistant("a")),
        chat("q", "a", documents=[{"text": "d"}]),
    ],
)
def test_convert_refuses_what_a_request_cannot_hold(tmp_path, row, to):
    with pytest.raises(tokenloom.DataError) as caught:
        tokenloom.convert([row], to=to, out=tmp_path / "a.jsonl")
    assert codes(caught.value.findings) == ["unsupported-message"]


@pytest.mark.parametrize("to", ["anthropic", "responses"])
def test_convert_keeps_odd_conversations_as_they_are(tmp_path, to):
    calling = assistant(tool_calls=[call("f", "c1")])
    rows = [
        chat(system(""), "q", ""),
        chat(system("s"), system("t"), "q", "a", "r"),
        chat(system("s"), assistant("a")),
        chat(user("q"), calling, result(""), user("r"), calling),
    ]
    tokenloom.convert(rows, to=to, out=tmp_path / "a.jsonl")
    expected = [record.messages for record in tokenloom.read(rows)]
    assert [record.messages for record in tokenloom.read(tmp_path / "a.jsonl")] == expected


@pytest.mark.slow
def test_tau_airline_builds_with_no_flag(build):
    path = real_data("agents/tau_airline.json")
    store = build(path)
    replies = sum(
        m["role"] == "assistant" for run in json.loads(path.read_bytes()) for m in run["traj"]
    )
    stop = store.tokenizer.id_of("<|im_end|>")
    assert sum(int((example["labels"] == stop).sum()) for example in store) == replies
    assert {"found-messages", "missing-tools"} <= set(codes(store.findings))
