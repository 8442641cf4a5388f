import json

import pyarrow as pa
import pytest

import tokenloom
from tests.support import assistant, call, chat, codes, result, system, tokens, tool, user


def calling(name, *before, tools=None, **arguments):
    made = assistant(tool_calls=[call(name, "c1", **arguments)])
    return chat(*before, user("q"), made, result("r"), assistant("a"), tools=tools)


def test_calls_without_schemas_are_a_warning_until_a_file_gives_them(build, tmp_path):
    (tmp_path / "tools.json").write_text(json.dumps([tool("f")]), "utf-8-sig")
    rows = [calling("f"), chat("q", "a"), calling("g", tools=[tool("g")])]
    assert [(each.code, each.count) for each in build(rows).findings] == [("missing-tools", 1)]
    mended = build(rows, tools=tmp_path / "tools.json")
    assert tokens(mended) == tokens(
        build([r | {"tools": r.get("tools") or [tool("f")]} for r in rows])
    )
    assert mended.findings == []
    with pytest.raises(tokenloom.UsageError, match="absent"):
        build(rows, tools="absent.json")
    (tmp_path / "tools.json").write_text("")
    with pytest.raises(tokenloom.UsageError, match="lists no tools"):
        build(rows, tools=tmp_path / "tools.json")


def test_tools_that_the_system_prompt_lists_are_not_missing_and_need_not_repeat(build):
    listing = system(f"<tools>{json.dumps(tool('find'))}</tools>")
    twice, once = calling("find", listing, tools=[tool("find")]), calling("find", listing)
    assert (codes(build([twice]).findings), build([once]).findings) == (["repeated-tools"], [])
    assert tokens(build([twice], tools="none")) == tokens(build([once]))


def test_the_nulls_of_to_json_are_a_warning_until_they_are_dropped(build, tmp_path):
    datasets = pytest.importorskip("datasets", "5", "4.0 also sorts the keys, which shows.")
    rows = [
        calling("f", tools=[tool("f", "x")], x="1"),
        calling("g", tools=[tool("g", "y")], y="2"),
    ]
    datasets.Dataset(pa.Table.from_pylist(rows)).to_json(path := tmp_path / "a.jsonl")
    assert [(each.code, each.count) for each in build(path).findings] == [("null-keys", 2)]
    mended = build(path, drop_nulls=True)
    assert (tokens(mended), mended.findings) == (tokens(build(rows)), [])


def test_both_sides_of_a_pair_are_mended():
    good, bad = ([*calling("f", x=None)["messages"][:-1], assistant(said)] for said in "ab")
    (pair,) = tokenloom.read(
        [{"chosen": good, "rejected": bad}], drop_nulls=True, tools=[tool("f")]
    )
    for side in pair.chosen, pair.rejected:
        assert (side.messages[1].tool_calls[0].arguments, side.tools) == ({}, (tool("f"),))


def test_a_null_default_or_one_within_a_string_is_no_sign(build):
    schema = {"name": "f", "parameters": {"properties": {"x": {"default": None}}}}
    assert build([calling("f", tools=[schema], x='{"a":null}')]).findings == []
