"""A key is read, or named as unread."""

import copy
import datetime
import re

import pyarrow as pa
import pyarrow.parquet as pq
import pytest

import tokenloom
from tests.support import (
    assistant,
    call,
    chat,
    codes,
    marked,
    real_data,
    result,
    tokens,
    tool,
    user,
    write_lines,
)

SOUND = {
    "OpenAI": chat(
        user("a"),
        assistant([{"type": "text", "text": "b"}], tool_calls=[call("f", "c1", x=1)], weight=1),
        result("r", tool_call_id="c1", name="f"),
        assistant("c", loss=True),
        tools=[tool("f", "x")],
        system="s",
    ),
    "plain": chat("a", "b"),
    "mistral-finetune": {"interactions": [user("a"), assistant("b")], "only_last": True},
    "NeMo": {
        "conversations": [{"from": "User", "value": "a"}, {"from": "Assistant", "value": "b"}],
        "mask": "User",
    },
    "Alpaca": {"instruction": "a", "input": "b", "output": "c", "history": [["d", "e"]]},
    "two-field": {"prompt": "a", "completion": "b", "label": True},
    "preference": {"prompt": "a", "chosen": "b", "rejected": "c"},
    "text": {"text": "a"},
    "pairs": {"source_text": "a", "target_text": "b", "question": "c"},
    "tagging": {"tokens": ["a"], "tags": ["B-X"], "id": 1},
    "cloze": {"sentence": "a _", "option1": "b", "option2": "c", "answer": "1", "qID": "q"},
    "molecules": {"SMILES": "CCO"},
}


def unread(findings):
    """The finding's level, and each key's count."""
    found = [each for each in findings if each.code == "unread-keys"]
    if not found:
        return None
    (finding,) = found
    groups = re.findall(r"((?:'[^']+'(?:, )?)+) in ([\d,]+)", finding.message.partition("\n")[0])
    keys = {
        key: int(n.replace(",", "")) for names, n in groups for key in names[1:-1].split("', '")
    }
    return finding.level, keys


@pytest.mark.parametrize("name", SOUND)
@pytest.mark.slow
@pytest.mark.once
def test_every_dialect_names_a_stray_key_and_none_of_its_own(build, small, name):
    row, options = SOUND[name], {"reply": "chosen"}
    assert unread(build([row], **options).findings) is None
    rows = [row, row | {"id": None, "shelf": 0, "blank": ""}, row | {"shelf": "top", "zone": [1]}]
    expected = "note", {"shelf": 2, "zone": 1}
    assert unread(build(rows, **options, shard_bytes=1).findings) == expected
    assert unread(tokenloom.check(rows, tokenizer=small, **options).findings) == expected


def test_keys_inside_messages_parts_and_calls_are_named_by_their_paths(build):
    row = copy.deepcopy(SOUND["OpenAI"])
    row["messages"][0]["lang"] = row["messages"][3]["lang"] = "en"
    row["messages"][1]["content"][0]["cached"] = True
    row["messages"][1]["tool_calls"][0]["function"]["timeout"] = 3
    paths = "messages[].lang", "messages[].content[].cached", "messages[].tool_calls[].timeout"
    assert unread(build([row]).findings) == ("note", dict.fromkeys(paths, 1))


@pytest.mark.parametrize(
    ("row", "key", "advice"),
    [
        ({"context": "It opened in 1881.", "question": "When?", "answer": "1881"}, "context", "--"),
        ({"question": "Which?", "choices": ["a", "b"], "answer": "a"}, "choices", "--"),
        ({"text": "Fine.", "label": "good"}, "label", "--task classification"),
        ({"text": "Visit Oslo", "label": [[6, 10, "LOC"]]}, "label", "--task tagging"),
        ({"text": "Dull.", "label": 0}, "label", "--task"),
        (chat("a", "b", system="c", system_prompt="d"), "system_prompt", "--"),
        ({"question": "When?", "answer": "1881", "text": "When? In 1881."}, "text", "--"),
        (chat("a", "b", image_url="a.jpg"), "image_url", "would not see"),
        (chat("a", "b", loss_mask=[0, 1]), "loss_mask", "weight"),
        (chat(user("a") | {"train": True}, assistant("b")), "messages[].train", "Replies alone"),
        (chat(user("a"), assistant("b", loss=0.3)), "messages[].loss", "weight"),
    ],
)
def test_a_key_that_may_matter_is_a_warning(build, row, key, advice):
    store = build([row])
    assert unread(store.findings) == ("warning", {key: 1})
    assert advice in store.findings[0].message
    with pytest.warns(tokenloom.TokenloomWarning, match=re.escape(key)):
        list(tokenloom.read([row]))


@pytest.mark.parametrize(
    "row",
    [
        chat("a", "b", prompt="a"),
        {"instruction": "a", "input": "b", "output": "c", "text": "### a, on b. ### c"},
        chat("a", "b", prompt_id="p", context_length=9, parallel_tool_calls=False),
        {"tokens": ["a"], "tags": ["O"], "text": "a"},
    ],
)
def test_a_copy_of_what_was_read_or_mere_metadata_is_only_a_note(build, row):
    assert unread(build([row]).findings)[0] == "note"


def test_columns_that_no_reader_looks_at_are_named(build, tmp_path):
    table = pa.table({"text": ["a", "b"], "seen": [datetime.date(2020, 1, 1)] * 2})
    pq.write_table(table, tmp_path / "a.parquet")
    assert unread(build(tmp_path / "a.parquet").findings) == ("note", {"seen": 2})
    source = write_lines(tmp_path / "a.csv", ["smiles,n,origin", "C,1,a", "CC,2,b"])
    store = build(source, tokenizer="smiles", context="n")
    assert unread(store.findings) == ("note", {"origin": 2})
    source = write_lines(tmp_path / "b.csv", ["prompt,completion,", "a,b,c"])
    assert "'' in 1 record" in build(source).findings[0].message
    store = build([{"text": "a", "body": "b"}], columns={"text": "body"})
    assert unread(store.findings) == ("note", {"text (replaced)": 1})


@pytest.mark.parametrize(
    ("parse", "expected"),
    [
        (lambda row: tokenloom.Document(row["ticket"]), {"queue": 1, "reply": 1}),
        (lambda row: {"text": row.get("ticket") + row["reply"], "own": 1}, {"queue": 1, "own": 1}),
        (lambda row: {**row, "text": "a"}, {"ticket": 1, "queue": 1, "reply": 1}),
    ],
)
def test_a_registered_dialect_is_watched(build, parse, expected):
    tokenloom.register_dialect("t", task="text", matches=lambda row: "ticket" in row, parse=parse)
    store = build([{"ticket": "a", "reply": "b", "queue": 3}])
    assert unread(store.findings) == ("note", expected)


def test_the_real_files(build):
    for name, expected in {
        "chat/glaive_toolcall_en_demo.json": None,
        "chat/reason_tool_use_demo_50.jsonl": None,
        "chat/kto_en_demo.json": None,
        "cloze/winogrande_dev.jsonl": None,
        "chat/drone_training.jsonl": ("note", {"parallel_tool_calls": 103}),
    }.items():
        assert unread(build(real_data(name), reply="chosen").findings) == expected


@pytest.mark.parametrize(
    "mark", [{"loss": False}, {"train": False}, {"Train": "false"}, {"loss": 0}]
)
def test_a_reply_that_is_marked_so_is_not_trained(build, mark):
    store, weighted = (
        build([chat(user("2+2?"), assistant("Five.", **each), user("Again."), assistant("Four."))])
        for each in (mark, {"weight": 0})
    )
    assert re.findall("⟦(.*?)<", marked(store)[0]) == ["Four."]
    assert (store.hashes.tolist(), store.findings) == (weighted.hashes.tolist(), [])


def test_a_label_of_0_is_false_in_json_and_in_a_table(build, refusal, tmp_path):
    rows = [{"prompt": "2+2?", "completion": text, "label": n} for n, text in enumerate("54")]
    table = write_lines(tmp_path / "a.csv", ["prompt,completion,label", "2+2?,5,0", "2+2?,4,1"])
    for source in rows, table:
        assert codes(refusal(source, task="chat")) == ["preference-data"] * 2
        assert tokens(build(source, reply="chosen")) == tokens(build([chat("2+2?", "4")]))


@pytest.mark.parametrize("key", ["images", "audios", "sound", "Image", "videos"])
def test_a_conversation_with_media_is_a_bad_record(build, refusal, key):
    assert codes(refusal([chat("What is it?", "b", **{key: ["a"]})])) == ["unsupported-media"]
    assert codes(refusal([chat(user("a") | {key: "a"}, assistant("b"))])) == ["unsupported-media"]
    assert len(build([chat("a", "b", **{key: empty}) for empty in ([], "[]", False)])) == 3
    pointing = chat("<image>What is it?", "b", **{f"{key}_path": "a"})
    assert codes(refusal([pointing])) == ["unsupported-media"]


@pytest.mark.parametrize("content", ["", " ", None, float("nan")])
def test_build_warns_of_an_empty_reply(build, content):
    store = build([chat("a", "b"), chat(user("a"), assistant(content))])
    assert [(each.code, each.line) for each in store.findings] == [("empty-reply", 2)]
