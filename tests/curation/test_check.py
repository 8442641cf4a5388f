import tokenloom
from tests.support import assistant, call, chat, real_data, tool, user, write_lines

LONG = "How many threads of warp does a narrow band need?"


def test_check_finds_errors_and_what_harms_training_and_writes_nothing(tmp_path, small):
    rows = [
        chat("a", "b"),
        "{",
        {"question": "a", "answer": "b"},
        chat("a", " "),
        chat(user("a"), assistant(tool_calls=[call("g")]), tools=[tool("f")]),
        chat(user("a"), assistant(tool_calls=[call("f", x=1)]), tools=[tool("f", "x", "y")]),
        chat("hello", "hi", LONG.upper(), "forty"),
    ]
    path = write_lines(tmp_path / "train.jsonl", rows)
    held_out = write_lines(
        tmp_path / "test.jsonl", [chat("hello", "?", "bye", "?"), {"question": LONG}]
    )
    checked = tokenloom.check(path, tokenizer=small, against=held_out, max_length=200)
    found = {
        (finding.line, finding.code): finding
        for finding in checked.findings
        if finding.level != "note"
    }
    assert sorted(found) == [
        (2, "invalid-json"),
        (3, "duplicate"),
        (4, "empty-reply"),
        (5, "past-max-length"),
        (5, "undeclared-tool"),
        (6, "missing-argument"),
        (7, "evaluation-overlap"),
    ]
    assert f"{path}:1" in found[3, "duplicate"].message
    assert f"{held_out}:2" in found[7, "evaluation-overlap"].message
    assert "2 of 6 examples (33.3%)" in found[5, "past-max-length"].message
    assert not checked.ok
    assert sorted(tmp_path.iterdir()) == [held_out, path]


def test_glaive_has_35_repeats_and_the_counts_of_a_build(small, build):
    path = real_data("chat/glaive_toolcall_en_demo.json")
    checked = tokenloom.check(path, tokenizer=small, workers=2, shard_bytes=100_000)
    assert sum(finding.code == "duplicate" for finding in checked.findings) == 35
    assert checked.summary == build(path).summary
